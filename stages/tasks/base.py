"""What a task is given, and what it supplies to an estimator and to the report."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from copy import copy
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pyarrow as pa
from torch import Tensor, nn

from ..errors import GraphmillError
from ..graph.flatten import identities
from ..graph.record import Adjacency, Graph, Role
from ..graph.view import View
from ..nn.network import Pairing, Shape
from ..ranking.questions import Questions
from ..ranking.scorer import Scorer
from ..settings.training import Training
from ..storage.artifact import Arrays, Metadata
from ..storage.splits import Split
from .targets.kinds import Target, target_for


@dataclass(frozen=True)
class TaskInput:
    """One draw of a split, with the view that training may see. `settings` are the task's own."""

    split: Split
    metric: str
    settings: Any
    training: Training
    view: View


class LabelBatch(NamedTuple):
    """What one step learns from: `size` examples.

    nodes:    (t,) the distinct nodes whose outputs the loss reads
    positions: arrays of positions among them, such as the two ends of each pair
    labels:   (size, …), if the task has any
    features: (size, f) the examples' own, if they are rows of an edge table that has any
    edges:    those that are left, if the examples are links that the step hides
    """

    nodes: np.ndarray
    size: int
    positions: tuple[np.ndarray, ...] = ()
    labels: np.ndarray | None = None
    features: np.ndarray | None = None
    edges: Adjacency | None = None


class Outputs(NamedTuple):
    """What an estimator gives for the nodes that it was asked about.

    vectors:  a row for each node
    decoder:  makes of them the outputs of pairs or of whole graphs
    scorer:   scores any pair of the view's nodes, in place of those two
    hidden:   a row for each node from a network's last hidden layer
    edges:    the view's, which a decoder may read if the vectors are those of all nodes
    """

    vectors: Tensor
    decoder: nn.Module | None = None
    scorer: Scorer | None = None
    hidden: Tensor | None = None
    edges: Adjacency | None = None

    @property
    def representations(self) -> Tensor:
        """The hidden layer where there is one, or else the vectors."""
        return self.vectors if self.hidden is None else self.hidden


class BaseTask(ABC):
    """The examples of a split, with their loss and their scores.

    seed_nodes:  the nodes that the sampler divides among the steps of an epoch
    pairing:     what is predicted of a pair, if the examples are pairs
    graph_index: (n,) each node's graph, if the examples are the graphs of a collection
    makes_lists: whether it ranks items for each query, which takes the outputs of all nodes
    convex:      whether a batch's loss is a convex function of the outputs, and draws nothing
    """

    makes_lists: ClassVar[bool] = False
    convex: ClassVar[bool] = False
    seed_nodes: np.ndarray
    target: Target
    training_labels: np.ndarray = np.empty(0)
    pairing: Pairing | None = None
    graph_index: np.ndarray | None = None

    def __init__(self, task_input: TaskInput) -> None:
        self.input = task_input
        self.split = task_input.split
        self.metadata = task_input.split.metadata

    def shape(self, inputs: int, embedding: int) -> Shape:
        return Shape(inputs, embedding, self.pairing, self.input.view.types)

    @abstractmethod
    def label_batch(
        self, seed_nodes: np.ndarray, fixed_batch: bool, key: np.uint64, epoch: int
    ) -> LabelBatch:
        """The examples of a step. In a `fixed_batch` they may read no node but the seed nodes."""

    def hidden_batch(self, edges: Adjacency, hidden: np.ndarray, key: np.uint64) -> LabelBatch:
        """The examples of a step on all nodes, whose `edges` lack the `hidden` pair keys."""
        raise NotImplementedError

    def questions(self, role: Role) -> Questions:
        """The lists to ask for in validation or in the test, if it `makes_lists`."""
        raise NotImplementedError

    @abstractmethod
    def loss(self, outputs: Outputs, label_batch: LabelBatch) -> Tensor:
        """The mean over the batch, from the outputs of its nodes."""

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
        """The test scores by metric."""

    def breakdown(self, outputs: Outputs, degrees: np.ndarray) -> Metadata:
        """Whichever of `confusion` and `by_degree` the task has, from the outputs for `test`."""
        return {}

    def names(self, graph: Graph) -> pa.Table:
        """What names each node in an output, or with `graph_index` each graph."""
        if graph.collection and self.graph_index is not None:
            return pa.table({"id": graph.collection.graphs.ids})
        return identities(graph)

    @abstractmethod
    def predictions(self, outputs: Outputs, names: pa.Table) -> tuple[Target, pa.Table]:
        """The calibrated target and the user's table, from the outputs of all nodes and `names`."""

    def target_for_export(self, target: Target, outputs: Outputs) -> Target:
        """The calibrated target to save, given the outputs of all nodes with all edges in view."""
        return target

    def embeddings(self, outputs: Outputs) -> Tensor:
        """A row for each node, or with `graph_index` each graph, from the outputs of all nodes."""
        return outputs.vectors

    def map_points(self, outputs: Outputs) -> tuple[Tensor, np.ndarray | None]:
        """The embeddings to draw a map of and any labels, from what validation computed."""
        return outputs.vectors, None

    def served(self, vectors: Tensor) -> Tensor:
        """What a saved model keeps of a network's outputs for all nodes."""
        return vectors

    def history(self) -> np.ndarray:
        """(m, 2): each user's items in order of time, if the task has users."""
        return np.empty((0, 2), np.int32)

    def known_labels(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The training nodes, and their labels as the outputs that would predict them."""
        return None

    def picture_colours(self) -> Arrays:
        """Each node's class and role, to colour a picture with. Empty unless nodes have classes."""
        return {}

    def label_entropy(self, nodes: np.ndarray) -> float | None:
        """Of the classes of these nodes, in class_entropy."""
        return None

    def learn_target(self, training_labels: np.ndarray) -> None:
        """Set the target that these labels call for, and check that the metric suits it."""
        balanced = self.input.training.class_weights == "balanced"
        self.training_labels = training_labels
        self.target = target = target_for(self.metadata, training_labels, balanced)
        self.require_metric(target.metrics, f"a {target.kind} label")

    def require_metric(self, choices: Collection[str], of: str) -> None:
        if self.input.metric not in choices:
            raise GraphmillError(
                f"The metric {self.input.metric} does not suit {of}. "
                f"Choose from: {', '.join(choices)}."
            )


def label_batch_on(
    seed_nodes: np.ndarray, fixed_batch: bool, *arrays: np.ndarray, labels: np.ndarray | None = None
) -> LabelBatch:
    """The batch whose `positions` stand for these arrays of nodes. The first sets its size."""
    nodes = seed_nodes if fixed_batch else np.unique(np.concatenate([a.ravel() for a in arrays]))
    positions = np.empty(nodes.max(initial=0) + 1, np.int64)
    positions[nodes] = np.arange(len(nodes))
    rows = tuple(positions[array] for array in arrays)
    return LabelBatch(nodes.astype(np.int32), len(arrays[0]), rows, labels)


def class_entropy(labels: np.ndarray) -> float:
    """The entropy of (n,) classes."""
    shares = np.unique(labels, return_counts=True)[1] / len(labels)
    return float(shares @ np.log2(1 / shares))
