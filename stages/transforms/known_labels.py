"""Training labels as input features, computed out of fold so that no node sees its own label."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..graph.halo import Halo
from ..graph.view import View
from .graph_features import Neighbourhoods

FOLDS = 8
# The factor by which a label's weight decays with each further hop.
DAMPING = 0.85


class KnownLabels(NamedTuple):
    """The t labelled `nodes` of the training graph, ascending, and their (t, c) `labels`."""

    nodes: np.ndarray
    labels: np.ndarray

    def matrix(self, view: View, masked_fold: int = 0, dtype: type = np.float32) -> np.ndarray:
        """Return (n, c + 1) for a view's nodes: the label followed by 1, or zeros if unknown.

        The labels of a `masked_fold` count as unknown. As in dropout, the others are then rescaled,
        which keeps the expected sums equal in training and prediction.
        """
        positions, folds = self._locate(view.training_index)
        is_known = (folds > 0) & (folds != masked_fold)
        y = np.zeros((len(folds), self.labels.shape[1] + 1), dtype)
        y[is_known, :-1] = self.labels[positions[is_known]]
        y[is_known, -1] = 1
        if masked_fold:
            n_masked = len(range(masked_fold - 1, len(self.nodes), FOLDS))
            y *= y.dtype.type(len(self.nodes) / max(1, len(self.nodes) - n_masked))
        return y

    def out_of_fold(self, view: View, nodes: np.ndarray) -> Iterator[tuple[np.ndarray, int]]:
        """Yield each fold's indices in `nodes`, with the fold. Unlabelled nodes are in fold 0."""
        folds = self._locate(view.training_index[nodes])[1]
        for fold in np.unique(folds).tolist() or [0]:
            yield np.flatnonzero(folds == fold), fold

    def _locate(self, training_nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the positions of training nodes among the labelled ones, and their folds."""
        positions = self.nodes.searchsorted(training_nodes.astype(self.nodes.dtype))
        positions = positions.clip(max=len(self.nodes) - 1)
        is_labelled = self.nodes[positions] == training_nodes
        return positions, _folds(len(self.nodes))[positions] * is_labelled


@lru_cache(maxsize=16)
def _folds(n_labels: int) -> np.ndarray:
    """Assign labelled nodes to folds from 1, whatever their labels are."""
    return (1 + np.random.default_rng(0).permutation(n_labels) % FOLDS).astype(np.int8)


def multi_hop_labels(
    graph: Neighbourhoods, y: np.ndarray, hops: int, halo: Halo
) -> list[np.ndarray]:
    """Return the 1-hop mean, 2-hop mean and damped sum up to `hops` of a `KnownLabels.matrix`."""
    one_hop = graph.mean(y)
    two_hops = farthest = graph.mean(halo.exchange("labels1", one_hop))
    damped_sum = one_hop + DAMPING * two_hops
    for distance in range(2, hops):
        farthest = graph.mean(halo.exchange(f"labels{distance}", farthest))
        damped_sum += DAMPING**distance * farthest
    return [one_hop, two_hops, damped_sum]


def mean_label(totals: np.ndarray) -> np.ndarray:
    """Divide (n, c + 1) sums of labels by their total weight, which stays in the last column."""
    weights = totals[:, -1:]
    return np.hstack([totals[:, :-1] / np.where(weights > 0, weights, 1), weights])
