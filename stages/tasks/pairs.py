"""What the tasks on pairs of nodes share."""

from typing import Self

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from graphmill.graph.affinity import chunks
from graphmill.graph.record import Role
from graphmill.ops.cpu.rows import select_rows
from graphmill.ops.gather import gather_rows
from graphmill.storage.artifact import Metadata
from graphmill.tasks.base import BaseTask, LabelBatch, Outputs, TaskInput
from graphmill.tasks.breakdown import by_degree, confusion
from graphmill.tasks.predictions import role_names
from graphmill.tasks.targets.kinds import Labelled, Target
from graphmill.tasks.targets.links import Links


def pair_outputs(outputs: Outputs, pairs: np.ndarray, features: np.ndarray | None = None) -> Tensor:
    """(k, 2) rows of the outputs → (k, the decoder's outputs). The default is a dot product.

    `features` (k, f) are the pairs' own.
    """
    if outputs.affinity:
        return torch.from_numpy(outputs.affinity.pairs(pairs))[:, None]
    if features is None:
        features = np.empty((len(pairs), 0), np.float32)
    pieces = []
    for part in chunks(len(pairs), outputs.vectors.shape[1]):
        u, v = (gather_rows(outputs.vectors, end) for end in pairs[part].T)
        if outputs.decoder is None:
            pieces.append((u * v).sum(1, keepdim=True))
        else:
            pieces.append(outputs.decoder(u, v, torch.from_numpy(features[part]).to(u)))
    return torch.cat(pieces)


def pair_names(names: pa.Table, pairs: np.ndarray) -> dict[str, pa.ChunkedArray]:
    return {"source": names["id"].take(pairs[:, 0]), "target": names["id"].take(pairs[:, 1])}


class PairIndex:
    """Finds the (k, 2) `pairs` that begin at some of n nodes."""

    def __init__(self, pairs: np.ndarray, count: int) -> None:
        self.pairs = pairs
        self._order = np.argsort(pairs[:, 0], kind="stable")
        self._indptr = np.r_[0, np.cumsum(np.bincount(pairs[:, 0], minlength=count))]

    def starting_at(self, seed_nodes: np.ndarray, fixed_batch: bool) -> np.ndarray:
        """Their positions. If `fixed_batch`, only of those that also end at a seed node."""
        found = self._order[select_rows(self._indptr, seed_nodes)[1]]
        return found[np.isin(self.pairs[found, 1], seed_nodes)] if fixed_batch else found


class PairTask(BaseTask):
    """Predicts the `labels` of `pairs`, whose nodes come from the two ranges in `ends`."""

    target: Labelled | Links

    def __init__(self, task_input: TaskInput) -> None:
        super().__init__(task_input)
        self.pairs = self.split.pairs
        self.roles = self.split.roles
        self.labels = self.split.labels
        self.ends = [range(*bounds) for bounds in self.metadata.ends]
        self.seed_nodes = np.union1d(*self.ends).astype(np.int32)
        training_pairs = self.pairs[self.roles == Role.TRAIN]
        self.training_pairs = PairIndex(training_pairs, len(task_input.view.visible))

    def features_of(self, examples: np.ndarray) -> np.ndarray | None:
        """Those of the examples at some positions, or of a mask."""
        return None if self.split.features is None else self.split.features[examples]

    def loss(self, outputs: Outputs, label_batch: LabelBatch) -> Tensor:
        output = pair_outputs(outputs, label_batch.positions[0], label_batch.features)
        return self.target.loss(output, torch.from_numpy(label_batch.labels).to(output.device))

    @torch.no_grad()
    def _held(self, outputs: Outputs, role: Role) -> tuple[Tensor, np.ndarray]:
        chosen = self.roles == role
        output = pair_outputs(outputs, self.pairs[chosen], self.features_of(chosen))
        return output, self.labels[chosen]

    def validate(self, outputs: Outputs) -> tuple[float, float]:
        return self.target.validate(*self._held(outputs, Role.VALIDATION), self.input.metric)

    def calibrated(self, outputs: Outputs) -> Self:
        validation = self._held(outputs, Role.VALIDATION)
        return self.with_target(self.target.calibrated(*validation, self.input.metric))

    def test(self, outputs: Outputs) -> dict[str, float]:
        return self.target.scores(*self._held(outputs, Role.TEST), self.input.metric)

    def breakdown(self, outputs: Outputs, degrees: np.ndarray) -> Metadata:
        """A pair has the smaller degree of its two ends."""
        judged = (self.target, *self._held(outputs, Role.TEST))
        smaller = degrees[self.pairs[self.roles == Role.TEST]].min(axis=1)
        return {
            "confusion": confusion(*judged),
            "by_degree": by_degree(*judged, self.input.metric, smaller),
        }

    @torch.no_grad()
    def table(self, target: Target, outputs: Outputs, names: pa.Table) -> pa.Table:
        """The predictions for all examples."""
        columns = pair_names(names, self.pairs) | {"split": role_names(self.roles)}
        output = pair_outputs(outputs, self.pairs, self.split.features)
        return pa.table(columns | target.columns(output))
