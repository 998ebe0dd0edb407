"""Learn embeddings without labels, and evaluate them by a linear probe or on held-out links.

The loss is that of Hamilton et al. 2017 and Zhang et al. 2019. The context c is a node on a short
random walk from v. Each negative n is another seed node's context of the same type. All embeddings
z are scaled to the same length.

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
from torch.optim import LBFGS

from ..errors import GraphmillError
from ..graph.record import Role
from ..ops.backend import gather_rows
from ..ops.cpu.paths import Walker
from ..settings.task import EvaluationProtocol, Level, RelationSettings
from ..storage.artifact import Metadata
from . import link, node
from .base import BaseTask, LabelBatch, Outputs, TaskInput, indexed_batch
from .metrics import roc_auc
from .objectives.classification import Multiclass
from .objectives.kinds import LabelledObjective, Objective

# Unnormalised dot products start so large that training only shrinks them, so cosines are scaled.
COSINE_SCALE = 3.0
PROBE_PENALTY = 0.3
PROBE_ITERATIONS = 60
FUTURE_TOP_K = 3


class Settings(RelationSettings):
    level = Level.NODE

    relation: str | None = Field(
        default=None,
        description="Without labels: the `type` of the edges to hold out, if there are several.",
    )

    def protocol(self, labelled: bool) -> EvaluationProtocol:
        if labelled:
            return EvaluationProtocol("nodes", {"transfer_to": None})
        return EvaluationProtocol("links", {"relation": self.relation}, (0.85, 0.05), "roc_auc")


class Task(BaseTask):
    def __init__(self, task_input: TaskInput) -> None:
        super().__init__(task_input)
        self._types = task_input.view.node_types()
        self.seed_nodes = np.flatnonzero(np.diff(task_input.view.edges.indptr)).astype(np.int32)
        if not len(self.seed_nodes):
            raise GraphmillError("The task `embed` needs edges, and the training graph has none.")
        self._downstream: node.Task | link.Task = (
            link.Task(replace(task_input, settings=link.Settings()))
            if self.metadata.relation
            else node.Task(task_input)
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
        steps = 1 + random.integers(training.window, size=len(paths))
        context = paths[np.arange(len(paths)), steps]
        is_valid = np.isin(context, seed_nodes) if fixed_batch else context >= 0
        is_valid &= context != seed_nodes
        order = np.flatnonzero(is_valid)[np.argsort(self._types[context[is_valid]], kind="stable")]
        context = context[order]
        types = self._types[context]
        first, last = (types.searchsorted(types, side)[:, None] for side in ("left", "right"))
        negatives = context[random.integers(first, last, (len(context), training.negatives))]
        return indexed_batch(seed_nodes, fixed_batch, seed_nodes[order], context, negatives)

    def loss(self, outputs: Outputs, label_batch: LabelBatch) -> Tensor:
        unit = normalize(outputs.vectors) * COSINE_SCALE**0.5
        z, context, negatives = (gather_rows(unit, rows) for rows in label_batch.positions)
        positive_scores = (z * context).sum(1)
        negative_scores = (z[:, None] * negatives).sum(2)
        return -logsigmoid(positive_scores).mean() - logsigmoid(-negative_scores).mean()

    def known_labels(self) -> tuple[np.ndarray, np.ndarray] | None:
        return self._downstream.known_labels()

    def _task_outputs(self, outputs: Outputs, role: Role | None = None) -> Outputs:
        """Turn embeddings into the downstream task's outputs, for a role's nodes or for all."""
        task = self._downstream
        vectors = outputs.vectors
        if isinstance(task, link.Task):
            return Outputs(normalize(vectors))
        rows = torch.from_numpy(task.seed_nodes).to(vectors.device)
        labels = torch.from_numpy(task.training_labels).to(vectors.device)
        output = linear_probe(vectors, rows, labels, task.objective)
        return Outputs(output if role is None else gather_rows(output, task.nodes(role)))

    def validate(self, outputs: Outputs) -> tuple[float, float]:
        return self._downstream.validate(self._task_outputs(outputs, Role.VALIDATION))

    def calibrate(self, outputs: Outputs) -> Self:
        task = copy(self)
        task._downstream = self._downstream.calibrate(self._task_outputs(outputs, Role.VALIDATION))
        return task

    def test(self, outputs: Outputs) -> dict[str, float]:
        task = self._downstream
        unit = normalize(outputs.vectors).cpu().numpy()
        metrics = task.test(self._task_outputs(outputs, Role.TEST))
        if isinstance(task, node.Task) and isinstance(task.objective, Multiclass):
            nodes = task.nodes(Role.TEST)
            metrics["nmi"] = clustering_nmi(unit[nodes], task.labels[nodes])
        for name, ends in self.metadata.future.items():
            metrics |= future_metrics(name, unit, range(*ends[1]), **self.split.future[name])
        return metrics

    def breakdown(self, outputs: Outputs, degrees: np.ndarray) -> Metadata:
        return self._downstream.breakdown(self._task_outputs(outputs, Role.TEST), degrees)

    def predictions(self, outputs: Outputs, ids: pa.Table) -> tuple[Objective, pa.Table]:
        return self.objective, self._downstream.predictions(self._task_outputs(outputs), ids)[1]


def linear_probe(
    vectors: Tensor, rows: Tensor, labels: Tensor, objective: LabelledObjective
) -> Tensor:
    """Fit an L2-penalised linear model on the rows `rows`, and return its outputs for all rows.

    The (n, width) vectors are first centred and scaled to unit length.
    """
    x = normalize(vectors.detach() - vectors[rows].mean(0))
    x_train = x[rows]
    weight = x.new_zeros((x.shape[1], objective.outputs), requires_grad=True)
    bias = x.new_zeros(objective.outputs, requires_grad=True)
    optimiser = LBFGS([weight, bias], max_iter=PROBE_ITERATIONS, line_search_fn="strong_wolfe")

    def closure() -> Tensor:
        optimiser.zero_grad()
        loss = objective.loss(x_train @ weight + bias, labels)
        loss = loss + PROBE_PENALTY * weight.square().sum() / (2 * len(x_train))
        loss.backward()
        return loss

    optimiser.step(closure)
    return (x @ weight + bias).detach()


def clustering_nmi(unit: np.ndarray, labels: np.ndarray) -> float:
    """Return the normalised mutual information of the classes and as many k-means clusters."""
    if (unit == unit[0]).all():  # k-means would warn that it finds one cluster
        return 0.0
    # Imported late, because scikit-learn takes longer to load than a small run takes.
    from sklearn.cluster import KMeans
    from sklearn.metrics import normalized_mutual_info_score

    clusters = KMeans(len(np.unique(labels)), n_init=5, random_state=0).fit_predict(unit)
    return float(normalized_mutual_info_score(labels, clusters))


def future_metrics(
    name: str, unit: np.ndarray, items: range, pairs: np.ndarray, labels: np.ndarray | None = None
) -> dict[str, float]:
    """Measure how well the cosines of `unit` embeddings predict a relation held out as a whole.

    With 0/1 `labels` the metric is ROC AUC. Without, all `pairs` are positives, and it is the
    recall among each source's three nearest `items`, averaged over the sources.
    """
    if labels is not None:
        cosines = np.einsum("ij,ij->i", unit[pairs[:, 0]], unit[pairs[:, 1]])
        return {f"{name}_auc": roc_auc(cosines, labels == 1)}
    sources, inverse = np.unique(pairs[:, 0], return_inverse=True)
    cosines = unit[sources] @ unit[items.start : items.stop].T
    nearest_items = items.start + np.argsort(-cosines, axis=1, kind="stable")[:, :FUTURE_TOP_K]
    hits = (nearest_items[inverse] == pairs[:, 1:]).any(axis=1)
    return {f"{name}_recall": float(np.mean(np.bincount(inverse, hits) / np.bincount(inverse)))}
