"""The base of each task's settings: its capabilities and its evaluation protocol."""

from enum import StrEnum
from typing import Any, ClassVar, Literal, NamedTuple

from pydantic import Field

from .registry import load
from .strict import Strict
from .training import Training
from .transform import Transform

Metric = Literal[
    "accuracy", "micro_f1", "macro_f1", "roc_auc", "r2",
    "average_precision", "hits", "recall", "precision", "hit_rate", "mrr", "ndcg", "unique",
]  # fmt: skip
CLASS_METRICS = ("accuracy", "micro_f1", "macro_f1", "roc_auc")
LINK_METRICS = ("recall", "mrr")
PAIR_METRICS = ("roc_auc", "average_precision", "hits")
USER_METRICS = ("ndcg", "recall", "precision", "hit_rate", "mrr")


class Level(StrEnum):
    """What one prediction is about, as in "node-level" and "graph-level" tasks."""

    NODE = "node"
    PAIR = "pair"
    GRAPH = "graph"
    TIMED = "timed example"
    USER = "user"


class EvaluationProtocol(NamedTuple):
    """A task's evaluation protocol: what is held out, and the default split and metric.

    split_kind: the module in `tasks/splits/` that makes the split
    options:    that module's further arguments
    shares:     the default training and validation fractions, if the task holds out edges
    metric:     the default metric, if the data set's own does not apply
    own_metric: the default metric on a user's data rather than a benchmark, if it differs
    """

    split_kind: str
    options: dict[str, Any]
    shares: tuple[float, float] | None = None
    metric: Metric | None = None
    own_metric: Metric | None = None

    @property
    def holds_out_edges(self) -> bool:
        return self.shares is not None


class TaskSettings(Strict):
    """The base of each task's `Settings`. Other code reads its class variables, never its name.

    level:       what one prediction is about
    ranks:       what the task's ranked lists hold, or None if it makes none
    supervised:  whether it learns from labels, so that it has held-out labels to refit on
    explainable: whether `explain` can attribute one of its predictions to inputs
    sampler:     the default sampler
    """

    level: ClassVar[Level]
    ranks: ClassVar[Literal["links", "items"] | None] = None
    supervised: ClassVar[bool] = False
    explainable: ClassVar[bool] = False
    sampler: ClassVar[str] = "full"

    def protocol(self, labelled: bool) -> EvaluationProtocol:
        """Return the protocol. `labelled` is true if the data set has node labels to predict."""
        raise NotImplementedError

    def transforms(self, training: Training) -> dict[str, Transform]:
        """Return the preprocessing that the task's loss reads, by name."""
        return {}

    def lookup(self) -> tuple[int, int] | None:
        """Return (MapReduce shards or 0, list length) if the task exports ranked lists."""
        return None

    def preset(self) -> str | None:
        """Return the task's key in `defaults.yaml`, if that is not its name."""
        return None


class RelationSettings(TaskSettings):
    """The settings of a task that holds out the edges of one relation."""

    relation: str | None = Field(
        default=None, description="The `type` of the edges to predict, if there are several."
    )


def capabilities(task: str) -> type[TaskSettings]:
    """Return the `Settings` class of the task with this name. This imports torch."""
    return load("tasks", task).Settings
