"""Learn embeddings without labels. A linear probe judges them, or without labels held-out links.

The loss is that of Hamilton et al. 2017 and Zhang et al. 2019. c is a node on a short walk from v.
Each negative n is another seed node's c, of the same type. All z are scaled to one length.

    −log σ(z_v · z_c) − mean_n log σ(−z_v · z_n)
"""

from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import logsigmoid, normalize

from ..errors import GraphmillError
from ..graph.record import Role
from ..ops.cpu.paths import Walker
from ..ops.gather import gather_rows
from ..settings.task import EvaluationProtocol, Level, RelationSettings
from ..storage.artifact import Metadata
from . import link, node
from .base import BaseTask, LabelBatch, Outputs, TaskInput, label_batch_on
from .geometry import cluster_agreement, future_scores
from .probe import probed
from .targets.kinds import Target
from .targets.multiclass import Multiclass
from .targets.vectors import Vectors

# The factor on cosines. Bare dot products start so large that training only shrinks them.
SHARPNESS = 3.0


class Settings(RelationSettings):
    level = Level.NODE

    relation: str | None = Field(
        default=None,
        description="Without labels: the edges to hold out, if there are several kinds.",
    )

    def protocol(self, labelled: bool) -> EvaluationProtocol:
        if labelled:
            return EvaluationProtocol("nodes", {"transfer_to": None})
        return EvaluationProtocol("links", {"relation": self.relation}, (0.85, 0.05), "roc_auc")


class Task(BaseTask):
    def __init__(self, task_input: TaskInput) -> None:
        super().__init__(task_input)
        self.target = Vectors()
        self._types = task_input.view.node_types()
        self.seed_nodes = np.flatnonzero(np.diff(task_input.view.edges.indptr)).astype(np.int32)
        if not len(self.seed_nodes):
            raise GraphmillError("The task `embed` learns from edges, and training may see none.")
        self._downstream: node.Task | link.Task = (
            node.Task(task_input)
            if self.metadata.of == "nodes"
            else link.Task(replace(task_input, settings=link.Settings()))
        )

    @cached_property
    def _walker(self) -> Walker:
        return Walker(self.input.view.edges)

    def label_batch(
        self, seed_nodes: np.ndarray, fixed_batch: bool, key: np.uint64, epoch: int
    ) -> LabelBatch:
        random = np.random.default_rng(key)
        training = self.input.training
        paths = self._walker.paths(seed_nodes, training.window, key)
        near = paths[np.arange(len(paths)), 1 + random.integers(training.window, size=len(paths))]
        kept = (near != seed_nodes) & (np.isin(near, seed_nodes) if fixed_batch else near >= 0)
        order = np.flatnonzero(kept)[np.argsort(self._types[near[kept]], kind="stable")]
        near = near[order]
        types = self._types[near]
        first, last = (types.searchsorted(types, side)[:, None] for side in ("left", "right"))
        others = near[random.integers(first, last, (len(near), training.negatives))]
        return label_batch_on(seed_nodes, fixed_batch, seed_nodes[order], near, others)

    def loss(self, outputs: Outputs, label_batch: LabelBatch) -> Tensor:
        unit = normalize(outputs.vectors) * SHARPNESS**0.5
        z, near, others = (gather_rows(unit, rows) for rows in label_batch.positions)
        attraction = (z * near).sum(1)
        repulsion = (z[:, None] * others).sum(2)
        return -logsigmoid(attraction).mean() - logsigmoid(-repulsion).mean()

    def known_labels(self) -> tuple[np.ndarray, np.ndarray] | None:
        return self._downstream.known_labels()

    def _probed(self, outputs: Outputs, role: Role | None = None) -> Outputs:
        """The outputs that the downstream task scores, for the nodes of a role or for all."""
        task = self._downstream
        vectors = outputs.vectors
        if isinstance(task, link.Task):
            return Outputs(normalize(vectors))
        known = torch.from_numpy(task.seed_nodes).to(vectors.device)
        labels = torch.from_numpy(task.training_labels).to(vectors.device)
        guessed = probed(vectors, known, labels, task.target)
        return Outputs(guessed if role is None else gather_rows(guessed, task.nodes(role)))

    def validate(self, outputs: Outputs) -> tuple[float, float]:
        return self._downstream.validate(self._probed(outputs, Role.VALIDATION))

    def calibrated(self, outputs: Outputs) -> Self:
        task = copy(self)
        task._downstream = self._downstream.calibrated(self._probed(outputs, Role.VALIDATION))
        return task

    def test(self, outputs: Outputs) -> dict[str, float]:
        task = self._downstream
        unit = normalize(outputs.vectors).cpu().numpy()
        scores = task.test(self._probed(outputs, Role.TEST))
        if isinstance(task, node.Task) and isinstance(task.target, Multiclass):
            tested = task.nodes(Role.TEST)
            scores["nmi"] = cluster_agreement(unit[tested], task.labels[tested])
        for name, ends in self.metadata.future.items():
            scores |= future_scores(name, unit, range(*ends[1]), **self.split.future[name])
        return scores

    def breakdown(self, outputs: Outputs, degrees: np.ndarray) -> Metadata:
        return self._downstream.breakdown(self._probed(outputs, Role.TEST), degrees)

    def map_points(self, outputs: Outputs) -> tuple[Tensor, np.ndarray | None]:
        held = gather_rows(normalize(outputs.vectors), self._downstream.nodes(Role.VALIDATION))
        return self._downstream.map_points(Outputs(held))

    def predictions(self, outputs: Outputs, names: pa.Table) -> tuple[Target, pa.Table]:
        return self.target, self._downstream.predictions(self._probed(outputs), names)[1]
