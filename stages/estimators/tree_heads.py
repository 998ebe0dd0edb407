"""From the table of the nodes to the rows of the examples, where those are pairs or graphs."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from ..nn.readout import Readout
from ..transforms.known_labels import FOLDS, mean_label

# Makes outputs of rows. `torch.from_numpy` leaves them as they are.
Finish = Callable[[np.ndarray], Tensor]


def pair_label_columns(
    count: int, pairs: np.ndarray, labels: np.ndarray, symmetric: bool
) -> np.ndarray:
    """(n, 1 + FOLDS · 2 (c + 1)): a node's tag, and for each fold the labels of its other rows.

    Those are the `mean_label` of the (k, 2) pairs that it sends, and of those that it receives. A
    pair's fold is the sum of its two tags, so its repeats and its reverse are hidden with it.
    """
    tags = np.random.default_rng(0).integers(FOLDS, size=count)
    folds = tags[pairs].sum(axis=1) % FOLDS
    y = np.column_stack([labels, np.ones(len(labels))])
    columns = [tags[:, None]]
    for fold in range(FOLDS):
        sent, received = np.zeros((2, count, y.shape[1]))
        np.add.at(sent, pairs[folds != fold, 0], y[folds != fold])
        np.add.at(received, pairs[folds != fold, 1], y[folds != fold])
        if symmetric:
            sent = received = sent + received
        columns += [mean_label(sent), mean_label(received)]
    return np.hstack(columns, dtype=np.float32)


class PairHead(nn.Module):
    """A pair's row is u ‖ v ‖ e, with min(u, v) ‖ max(u, v) if its ends can be swapped.

    The last `label_width` columns of u and v are `pair_label_columns`. A pair reads its own fold's.
    """

    def __init__(self, finish: Finish, symmetric: bool, label_width: int) -> None:
        super().__init__()
        self.finish = finish
        self.symmetric = symmetric
        self.label_width = label_width

    def forward(self, u: Tensor, v: Tensor, e: Tensor) -> Tensor:
        if self.label_width:
            tag = u.shape[1] - self.label_width
            folds = (u[:, tag] + v[:, tag]).long() % FOLDS
            u, v = (self._in_fold(end, tag, folds) for end in (u, v))
        ends = [u.minimum(v), u.maximum(v)] if self.symmetric else [u, v]
        return self.finish(torch.cat([*ends, e], 1).numpy())

    @staticmethod
    def _in_fold(end: Tensor, tag: int, folds: Tensor) -> Tensor:
        by_fold = end[:, tag + 1 :].unflatten(1, (FOLDS, -1))
        return torch.cat([end[:, :tag], by_fold[torch.arange(len(end)), folds]], 1)


class GraphHead(nn.Module):
    """A graph's row has its size, and the sum, the mean and the maximum of its nodes' rows."""

    def __init__(self, finish: Finish) -> None:
        super().__init__()
        self.finish = finish

    def pooled(self, z: Tensor, graph_index: np.ndarray) -> Tensor:
        sizes = torch.from_numpy(np.unique(graph_index, return_counts=True)[1][:, None]).float()
        pools = [Readout(kind, 0, 0).pooled(z, graph_index) for kind in ("sum", "mean", "max")]
        return torch.cat([sizes, *pools], 1)

    def forward(self, z: Tensor, graph_index: np.ndarray) -> Tensor:
        return self.finish(self.pooled(z, graph_index).numpy())
