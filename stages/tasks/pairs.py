"""What the tasks on pairs of nodes share."""

from typing import Self

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from graphmill.graph.affinity import chunks
from graphmill.graph.record import Role
from graphmill.ops.cpu.rows import select_rows
from graphmill.storage.artifact import Metadata, within
from graphmill.tasks.base import BaseTask, LabelBatch, Outputs, TaskInput, picked, role_names
from graphmill.tasks.breakdown import by_degree, confusion
from graphmill.tasks.targets.kinds import Labelled, Target
from graphmill.tasks.targets.links import Links


def pair_outputs(outputs: Outputs, pairs: np.ndarray) -> Tensor:
    """(k, 2) rows of the outputs → (k, the decoder's outputs). The default is a dot product."""
    if outputs.affinity:
        return torch.from_numpy(outputs.affinity.pairs(pairs))[:, None]
    pieces = []
    for part in chunks(len(pairs), outputs.vectors.shape[1]):
        u, v = (picked(outputs.vectors, end) for end in pairs[part].T)
        pieces.append(outputs.decoder(u, v) if outputs.decoder else (u * v).sum(1, keepdim=True))
    return torch.cat(pieces)


def pair_names(names: pa.Table, pairs: np.ndarray) -> dict[str, pa.ChunkedArray]:
    return {"source": names["id"].take(pairs[:, 0]), "target": names["id"].take(pairs[:, 1])}


class PairIndex:
    """Finds the (k, 2) `pairs` that begin at some of n nodes."""

    def __init__(self, pairs: np.ndarray, count: int) -> None:
        self.pairs, self._order = pairs, np.argsort(pairs[:, 0], kind="stable")
        self._indptr = np.r_[0, np.cumsum(np.bincount(pairs[:, 0], minlength=count))]

    def starting_at(self, seed_nodes: np.ndarray, closed: bool) -> np.ndarray:
        """Their positions. If `closed`, only of those that also end at an anchor."""
        found = self._order[select_rows(self._indptr, seed_nodes)[1]]
        return found[np.isin(self.pairs[found, 1], seed_nodes)] if closed else found


class PairTask(BaseTask):
    """Predicts the `labels` of `pairs`, whose nodes come from the two ranges in `ends`."""

    target: Labelled | Links

    def __init__(self, task_input: TaskInput) -> None:
        super().__init__(task_input)
        own = within(f"examples/{task_input.number}", task_input.split.arrays)
        self.pairs, self.roles, self.labels = own["pairs"], own["roles"], own["targets"]
        self.ends = [range(*bounds) for bounds in self.metadata["ends"]]
        self.seed_nodes = np.union1d(*self.ends).astype(np.int32)
        self.training = PairIndex(
            self.pairs[self.roles == Role.TRAIN], len(task_input.view.visible)
        )

    def loss(self, outputs: Outputs, label_batch: LabelBatch) -> Tensor:
        targets = torch.from_numpy(label_batch.targets).to(outputs.vectors.device)
        return self.target.loss(pair_outputs(outputs, label_batch.rows[0]), targets)

    @torch.no_grad()
    def _held(self, outputs: Outputs, role: Role) -> tuple[Tensor, np.ndarray]:
        chosen = self.roles == role
        return pair_outputs(outputs, self.pairs[chosen]), self.labels[chosen]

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
    def predictions(self, outputs: Outputs, names: pa.Table) -> tuple[Target, pa.Table]:
        target = self.calibrated(outputs).target
        columns = pair_names(names, self.pairs) | {"split": role_names(self.roles)}
        return target, pa.table(columns | target.columns(pair_outputs(outputs, self.pairs)))
