"""The interface of everything that a study may list under `models`."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from ..graph.record import Role
from ..graph.view import View
from ..ops.backend import HOST, NO_ACCELERATIONS, Accelerations
from ..settings.transform import Transform
from ..storage.artifact import Arrays, Metadata
from ..storage.models import Choice, ModelChoice, StoredModel
from ..tasks.base import BaseTask, Outputs
from ..tasks.labelled import LabelledTask
from ..training.checkpoint import Checkpoint
from ..training.distributed import SINGLE_PROCESS, ProcessGroup
from ..training.trainer import Epoch


class Member(NamedTuple):
    """A fitted candidate for an ensemble, which is at position `run` among its runs.

    outputs:  those for the `validation` and the `test` examples
    width:    of its vectors
    balanced: whether it was trained with class weights
    """

    run: int
    model: ModelChoice
    sampler: Choice
    state: "State"
    outputs: Arrays
    width: int
    balanced: bool


@dataclass(frozen=True)
class Context:
    """Where and how an estimator runs. `initial` is a model to fine-tune.

    `deadline` is the `time.time()` by which it should have stopped learning.
    `is_pictured` says whether the report draws this seed.
    """

    seed: int = 0
    device: torch.device = HOST
    checkpoint: Checkpoint | None = None
    process_group: ProcessGroup = SINGLE_PROCESS
    initial: StoredModel | None = None
    accelerations: Accelerations = NO_ACCELERATIONS
    deadline: float = math.inf
    members: Sequence[Member] = ()
    is_pictured: bool = False


@dataclass(frozen=True)
class State:
    """All that an estimator has learned: named arrays, and values that JSON can hold."""

    arrays: Arrays = field(default_factory=dict)
    metadata: Metadata = field(default_factory=dict)


class FitResult(NamedTuple):
    """How a fit went.

    seconds: the time at the end of each epoch
    kept:    the epoch that the state is from, counted from 1; None if training diverged
    cost:    as `Stopwatch.cost` gives it
    """

    epochs: list[Epoch]
    seconds: list[float]
    kept: int | None
    cost: Metadata

    @property
    def kept_score(self) -> float | None:
        """The validation score of the kept epoch."""
        return float(self.epochs[self.kept - 1].validation_score) if self.kept else None


class Diagnostics(NamedTuple):
    """For the report: fields of `SeedMetadata`, and the two drawings of a `SeedRun`."""

    fields: Metadata
    picture: Arrays
    map: Arrays


class BaseEstimator(ABC):
    """`fit` learns a `state`. Any estimator with the same settings that is given it can `predict`.

    Only those two methods have to be written.
    """

    def __init__(self, settings: Any, context: Context) -> None:
        self.settings = settings
        self.context = context
        self.state = State()

    @abstractmethod
    def fit(self, task: BaseTask, evaluation: View) -> FitResult | None:
        """Learn from `task.input.view` and the task's training labels. The task has no test labels.

        `evaluation` is the view to validate on. An estimator without epochs returns None.
        """

    @abstractmethod
    def predict(self, view: View, nodes: np.ndarray) -> Outputs:
        """The outputs for distinct nodes of a view, which may be one of a new graph."""

    def refit(self, task: BaseTask, epochs: int) -> None:
        """Learn anew from a task without validation, keeping all that validation chose in `fit`."""
        self.fit(task, task.input.view)

    def example_outputs(self, task: LabelledTask, view: View, role: Role) -> tuple[Tensor, int]:
        """The outputs for a role's examples, and the width of the vectors that they come from."""
        outputs = self.predict(view, task.nodes(role))
        return task.examples(outputs, role)[0], outputs.vectors.shape[1]

    @property
    def device(self) -> torch.device:
        return HOST

    @property
    def knows_nodes(self) -> bool:
        """Whether it has learned something for each node, which is of no use in another graph."""
        return False

    @property
    def reads_edge_features(self) -> bool:
        return False

    @property
    def scores_from_ends(self) -> bool:
        """Whether the outputs of a pair's two ends are all that it takes to score a link."""
        return False

    @property
    def receptive_hops(self) -> int | None:
        """The hops that a node's output depends on, besides its transforms', if bounded."""
        return None

    def transforms(self) -> dict[str, Transform]:
        """The preprocessing that it expects in `View.transformed`, by name."""
        return {}

    def pair_decoder(self) -> nn.Module | None:
        """The module that scores a pair from two stored vectors, or None for their dot product."""
        return None

    def updated(self, task: BaseTask, view: View) -> Self:
        """The estimator to apply to a view that has all of the task's rows, held out or not."""
        return self

    def warm_up(self, task: BaseTask, evaluation: View) -> None:  # noqa: B027
        """Do a little of the work and throw it away, so that compiling counts in no cost."""

    def diagnostics(self, task: BaseTask, evaluation: View) -> Diagnostics:
        """Called after `fit`."""
        return Diagnostics({}, {}, {})
