"""What a task is given, and what it supplies to the one loop."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from copy import copy
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor, nn

from graphmill.errors import GraphmillError
from graphmill.graph.affinity import Affinity
from graphmill.graph.record import Role
from graphmill.graph.view import View
from graphmill.nn.network import Pairing, Shape
from graphmill.settings.training import Training
from graphmill.storage.artifact import Arrays, Artifact, Metadata
from graphmill.tasks.targets.kinds import Target


@dataclass(frozen=True)
class TaskInput:
    """Split `number` of an artifact, with its training view and the preprocessing on that."""

    split: Artifact
    number: int
    metric: str
    settings: Any
    training: Training
    view: View
    transformed: Mapping[str, Arrays]


class LabelBatch(NamedTuple):
    """What one step learns from.

    nodes:   (t,) the distinct nodes whose outputs the loss reads
    rows:    arrays of positions among them, which mean what the task wants them to
    targets: (size, …) labels, if the task has any
    """

    nodes: np.ndarray
    size: int
    rows: tuple[np.ndarray, ...] = ()
    targets: np.ndarray | None = None


class Outputs(NamedTuple):
    """A method's result: a row of `vectors` for each node asked for, or else an `affinity`."""

    vectors: Tensor
    decoder: nn.Module | None = None
    affinity: Affinity | None = None


class BaseTask(ABC):
    """`seed_nodes` are the nodes that the sampler divides among the steps of an epoch.

    `graph_index` (n,) has each node's graph, if the task asks about the graphs of a collection.
    """

    seed_nodes: np.ndarray
    target: Target
    training_labels: np.ndarray = np.empty(0)
    pairing: Pairing | None = None
    graph_index: np.ndarray | None = None

    def __init__(self, task_input: TaskInput) -> None:
        self.input, self.metadata = task_input, task_input.split.metadata

    def shape(self, inputs: int, embedding: int) -> Shape:
        return Shape(inputs, embedding, self.pairing, self.input.view.types)

    @abstractmethod
    def label_batch(
        self, seed_nodes: np.ndarray, closed: bool, key: np.uint64, epoch: int
    ) -> LabelBatch:
        """A `closed` lesson has the anchors as its nodes. Any other may add to them."""

    @abstractmethod
    def loss(self, outputs: Outputs, label_batch: LabelBatch) -> Tensor:
        """The mean over the lesson, from the outputs of its nodes."""

    def nodes(self, role: Role) -> np.ndarray:
        """The nodes whose outputs it takes to score a role."""
        return np.arange(len(self.input.view.visible), dtype=np.int32)

    @abstractmethod
    def validate(self, outputs: Outputs) -> tuple[float, float]:
        """The validation loss and score."""

    def calibrated(self, outputs: Outputs) -> Self:
        """The task to test with: its target is calibrated on the outputs for `validate`."""
        return self

    def with_target(self, target: Target) -> Self:
        task = copy(self)
        task.target = target
        return task

    @abstractmethod
    def test(self, outputs: Outputs) -> dict[str, float]:
        """The test scores by metric. Only this and `breakdown` read test labels."""

    def breakdown(self, outputs: Outputs, degrees: np.ndarray) -> Metadata:
        """Whichever of `confusion` and `by_degree` the task has, from the outputs for `test`."""
        return {}

    @abstractmethod
    def predictions(self, outputs: Outputs, names: pa.Table) -> tuple[Target, pa.Table]:
        """The calibrated target and the user's table, from the outputs of all nodes.

        `names` are those of all nodes, or with `graph_index` of all graphs.
        """

    def embeddings(self, outputs: Outputs, hidden: Tensor) -> Tensor:
        """A row for each of those, from the outputs and the last hidden layer of all nodes."""
        return outputs.vectors

    def specimens(self, outputs: Outputs, hidden: Tensor) -> tuple[Tensor, np.ndarray | None]:
        """The embeddings to draw a map of and any labels, from what validation computed."""
        return outputs.vectors, None

    def history(self) -> np.ndarray:
        """(m, 2): each board's items in order of time, if the task has boards."""
        return np.empty((0, 2), np.int32)

    def known_labels(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The training nodes, and their labels as the outputs that would predict them."""
        return None

    def classes(self) -> Arrays:
        """Each node's class and role, to colour a picture with. Empty unless nodes have classes."""
        return {}

    def entropy(self, nodes: np.ndarray) -> float | None:
        """Of the classes of these nodes, in bits."""
        return None

    def require_metric(self, choices: Collection[str], of: str) -> None:
        if self.input.metric not in choices:
            raise GraphmillError(
                f"The metric {self.input.metric} does not suit {of}. "
                f"Choose from: {', '.join(choices)}."
            )


def label_batch_on(
    seed_nodes: np.ndarray, closed: bool, *arrays: np.ndarray, targets: np.ndarray | None = None
) -> LabelBatch:
    """The lesson whose `rows` stand for these arrays of nodes. The first sets its size."""
    nodes = seed_nodes if closed else np.unique(np.concatenate([a.ravel() for a in arrays]))
    order = np.argsort(nodes)
    rows = tuple(order[nodes[order].searchsorted(array)] for array in arrays)
    return LabelBatch(nodes.astype(np.int32), len(arrays[0]), rows, targets)


def picked(vectors: Tensor, rows: np.ndarray) -> Tensor:
    """vectors[rows], by the operator whose gradient is fast and repeats bit for bit."""
    places = torch.from_numpy(rows.ravel()).to(vectors.device, torch.int64)
    return vectors.index_select(0, places).unflatten(0, rows.shape)


def role_names(roles: np.ndarray) -> pa.Array:
    return pa.array([None if role == Role.NONE else role.name.lower() for role in Role]).take(roles)


def labelled_table(names: pa.Table, columns: dict[str, Any], roles: np.ndarray) -> pa.Table:
    """The predictions for nodes or graphs, with the columns that most users want in front."""
    first = {name: columns[name] for name in ("prediction", "confidence")}
    first |= {"split": role_names(roles)}
    named = dict(zip(names.column_names, names.columns, strict=True))
    return pa.table({"id": names["id"]} | first | named | columns)


def bits(labels: np.ndarray) -> float:
    """The entropy of (n,) classes."""
    shares = np.unique(labels, return_counts=True)[1] / len(labels)
    return float(shares @ np.log2(1 / shares))
