"""Count the graphs of a collection that a network tells apart, untrained (Balcilar et al. 2021)."""

from functools import cached_property
from typing import cast

import numpy as np
import pyarrow as pa
from scipy.spatial import KDTree
from torch import Tensor

from ..errors import GraphmillError
from ..nn.network import Shape
from ..ops.cpu.refinement import graph_colours
from ..settings.task import EvaluationProtocol, Level, TaskSettings
from .base import BaseTask, LabelBatch, Outputs, TaskInput
from .graph import graph_outputs
from .targets.kinds import Target
from .targets.vectors import Vectors

# Two graphs count as one if no output differs by more than this share of their largest. Rounding
# alone, in sums taken in another order, stays ten times below it.
TOLERANCE = 1e-5


class Settings(TaskSettings):
    level = Level.GRAPH

    def protocol(self, labelled: bool) -> EvaluationProtocol:
        return EvaluationProtocol("graphs", {"labelled": False}, metric="unique")


class Task(BaseTask):
    graph_index: np.ndarray

    def __init__(self, task_input: TaskInput) -> None:
        super().__init__(task_input)
        self.target = Vectors()
        self.graph_index = cast(np.ndarray, self.split.graph_index)
        self.seed_nodes = np.flatnonzero(self.graph_index == 0).astype(np.int32)
        self.require_metric({"unique": None}, "the task separate")

    def shape(self, inputs: int, embedding: int) -> Shape:
        return Shape(inputs, embedding, per_graph=0)

    def label_batch(
        self, seed_nodes: np.ndarray, fixed_batch: bool, key: np.uint64, epoch: int
    ) -> LabelBatch:
        return LabelBatch(seed_nodes, 0)

    def loss(self, outputs: Outputs, label_batch: LabelBatch) -> Tensor:
        raise GraphmillError("The task separate trains nothing.")

    @cached_property
    def _colours(self) -> np.ndarray:
        return graph_colours(self.input.view.edges, self.input.view.features, self.graph_index)

    def _points(self, outputs: Outputs) -> np.ndarray:
        """(graphs, width + 1): each output's direction, and the logarithm of its size."""
        z = graph_outputs(outputs, self.graph_index).cpu().double().numpy()
        size = np.abs(z).max(axis=1, keepdims=True) + np.finfo(np.float32).tiny
        return np.hstack([z / size, np.log(size)])

    def validate(self, outputs: Outputs) -> tuple[float, float]:
        if not np.isfinite(points := self._points(outputs)).all():
            return np.nan, np.nan
        return 0.0, float(np.mean(_lookalikes(points) == 0))

    def test(self, outputs: Outputs) -> dict[str, float]:
        points = self._points(outputs)
        others = _lookalikes(points)
        sizes = np.bincount(self._colours)
        by_both = _lookalikes(np.column_stack([self._colours, points]))
        return {
            "unique": float(np.mean(others == 0)),
            "confused_pairs": float(others.sum() // 2),
            "pairs_beyond_wl": float((sizes @ (sizes - 1) - by_both.sum()) // 2),
        }

    def predictions(self, outputs: Outputs, names: pa.Table) -> tuple[Target, pa.Table]:
        columns = {"lookalikes": _lookalikes(self._points(outputs)), "wl_class": self._colours}
        return self.target, pa.table({"id": names["id"]} | columns)

    def embeddings(self, outputs: Outputs) -> Tensor:
        return graph_outputs(outputs, self.graph_index)

    def map_points(self, outputs: Outputs) -> tuple[Tensor, None]:
        return self.embeddings(outputs), None


def _lookalikes(points: np.ndarray) -> np.ndarray:
    """(n,): how many other rows lie within the tolerance of each."""
    # Merging what is all but equal keeps the search short when a model confuses everything.
    _, first, places, copies = np.unique(
        np.round(points * (8 / TOLERANCE)),
        return_index=True,
        return_inverse=True,
        return_counts=True,
        axis=0,
    )
    pairs = KDTree(points[first]).query_pairs(TOLERANCE, p=np.inf, output_type="ndarray")
    near = np.bincount(pairs.ravel(), copies[pairs[:, ::-1].ravel()], len(first))
    return (copies + near.astype(np.int64) - 1)[places]
