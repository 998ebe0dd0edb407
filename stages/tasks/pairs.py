"""What the tasks on pairs of nodes share."""

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from ..graph.record import Role
from ..nn.decoders import decode
from ..ops.cpu.rows import select_rows
from ..ranking.scorer import pair_scores
from .base import LabelBatch, Outputs, TaskInput
from .labelled import LabelledTask
from .predictions import role_names
from .targets.kinds import Target


def pair_outputs(
    outputs: Outputs, pairs: np.ndarray, features: np.ndarray | None = None, symmetric: bool = False
) -> Tensor:
    """(k, 2) rows of the outputs → (k, the decoder's outputs). `features` are the pairs' own.

    A scorer ranks from a source, so a `symmetric` pair gets the mean from its two ends.
    """
    if outputs.scorer:
        scores = pair_scores(outputs.scorer, pairs, len(outputs.vectors), symmetric)
        return torch.from_numpy(scores)[:, None]
    return decode(outputs.vectors, outputs.decoder, pairs, features, outputs.edges)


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
        is_seed = np.zeros(len(self._indptr) - 1, bool)
        is_seed[seed_nodes] = True
        if is_seed.all():
            return self._order
        found = self._order[select_rows(self._indptr, seed_nodes)[1]]
        return found[is_seed[self.pairs[found, 1]]] if fixed_batch else found


class PairTask(LabelledTask):
    """Predicts the `labels` of `pairs`, whose nodes come from the two ranges in `ends`."""

    unit = "pairs"

    def __init__(self, task_input: TaskInput) -> None:
        super().__init__(task_input)
        self.pairs = self.split.pairs
        self.ends = [range(*bounds) for bounds in self.metadata.ends]
        self.seed_nodes = np.union1d(*self.ends).astype(np.int32)
        training_pairs = self.pairs[self.roles == Role.TRAIN]
        self.training_pairs = PairIndex(training_pairs, len(task_input.view.visible))

    def features_of(self, examples: np.ndarray) -> np.ndarray | None:
        """Those of the examples at some positions, or of a mask."""
        return None if self.split.features is None else self.split.features[examples]

    def loss(self, outputs: Outputs, label_batch: LabelBatch) -> Tensor:
        outputs = outputs._replace(edges=label_batch.edges)
        output = pair_outputs(outputs, label_batch.positions[0], label_batch.features)
        return self.target.loss(output, torch.from_numpy(label_batch.labels).to(output.device))

    @torch.no_grad()
    def examples(self, outputs: Outputs, role: Role) -> tuple[Tensor, np.ndarray]:
        chosen = self.roles == role
        return self.outputs_for(outputs, chosen), self.labels[chosen]

    def outputs_for(self, outputs: Outputs, examples: np.ndarray) -> Tensor:
        """Of the examples of a mask."""
        pairs = self.pairs[examples]
        return pair_outputs(outputs, pairs, self.features_of(examples), self.metadata.symmetric)

    def test_degrees(self, degrees: np.ndarray) -> np.ndarray:
        """A pair has the smaller degree of its two ends."""
        return degrees[self.pairs[self.roles == Role.TEST]].min(axis=1)

    @torch.no_grad()
    def table(self, target: Target, outputs: Outputs, names: pa.Table) -> pa.Table:
        columns = pair_names(names, self.pairs) | {"split": role_names(self.roles)}
        output = self.outputs_for(outputs, np.ones(len(self.pairs), bool))
        return pa.table(columns | target.columns(output))
