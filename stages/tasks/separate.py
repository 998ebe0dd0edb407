"""Count the graphs of a collection that an untrained network tells apart (Balcilar et al. 2021)."""

from functools import cached_property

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
from .objectives.kinds import Objective

# Two graphs are indistinguishable if no output differs by more than this fraction of the largest.
# The rounding errors of reordered sums are ten times smaller.
TOLERANCE = 1e-5


class Settings(TaskSettings):
    level = Level.GRAPH

    def protocol(self, labelled: bool) -> EvaluationProtocol:
        return EvaluationProtocol("graphs", {"labelled": False}, metric="unique")


class Task(BaseTask):
    graph_index: np.ndarray

    def __init__(self, task_input: TaskInput) -> None:
        super().__init__(task_input)
        self.seed_nodes = np.flatnonzero(self.graph_index == 0).astype(np.int32)
        self.require_metric(["unique"], "the task 'separate'")

    def shape(self, n_inputs: int, embedding: int) -> Shape:
        return Shape(n_inputs, embedding, per_graph=0)

    def label_batch(
        self, seed_nodes: np.ndarray, fixed_batch: bool, key: np.uint64, epoch: int
    ) -> LabelBatch:
        return LabelBatch(seed_nodes, 0)

    def loss(self, outputs: Outputs, label_batch: LabelBatch) -> Tensor:
        raise GraphmillError("The task 'separate' trains nothing.")

    @cached_property
    def _wl_classes(self) -> np.ndarray:
        return graph_colours(self.input.view.edges, self.input.view.features, self.graph_index)

    def _points(self, outputs: Outputs) -> np.ndarray:
        """Return (graphs, width + 1): each output scaled to a maximum of 1, and the log scale."""
        z = graph_outputs(outputs, self.graph_index).cpu().double().numpy()
        scale = np.abs(z).max(axis=1, keepdims=True) + np.finfo(np.float32).tiny
        return np.hstack([z / scale, np.log(scale)])

    def validate(self, outputs: Outputs) -> tuple[float, float]:
        if not np.isfinite(points := self._points(outputs)).all():
            return np.nan, np.nan
        return 0.0, float(np.mean(_count_duplicates(points) == 0))

    def test(self, outputs: Outputs) -> dict[str, float]:
        points = self._points(outputs)
        n_duplicates = _count_duplicates(points)
        sizes = np.bincount(self._wl_classes)
        n_wl_duplicates = _count_duplicates(np.column_stack([self._wl_classes, points]))
        return {
            "unique": float(np.mean(n_duplicates == 0)),
            "confused_pairs": float(n_duplicates.sum() // 2),
            "pairs_beyond_wl": float((sizes @ (sizes - 1) - n_wl_duplicates.sum()) // 2),
        }

    def predictions(self, outputs: Outputs, ids: pa.Table) -> tuple[Objective, pa.Table]:
        columns = {"id": ids["id"], "lookalikes": _count_duplicates(self._points(outputs))}
        return self.objective, pa.table(columns | {"wl_class": self._wl_classes})

    def embeddings(self, outputs: Outputs) -> Tensor:
        return graph_outputs(outputs, self.graph_index)


def _count_duplicates(points: np.ndarray) -> np.ndarray:
    """Count, for each row, the other rows that lie within `TOLERANCE` of it."""
    # Merging nearly equal rows first keeps the search fast when a model distinguishes few graphs.
    cells = np.round(points * (8 / TOLERANCE))
    _, first, inverse = np.unique(cells, return_index=True, return_inverse=True, axis=0)
    n_copies = np.bincount(inverse)
    pairs = KDTree(points[first]).query_pairs(TOLERANCE, p=np.inf, output_type="ndarray")
    n_near = np.bincount(pairs.ravel(), n_copies[pairs[:, ::-1].ravel()], len(first))
    return (n_copies + n_near.astype(np.int64) - 1)[inverse]
