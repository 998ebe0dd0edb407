"""Training labels as input features, computed out of fold so that no node sees its own label."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..graph.view import View
from .graph_features import Neighbourhoods

FOLDS = 8
# The factor by which a label's weight decays with each further hop.
DAMPING = 0.85


class KnownLabels(NamedTuple):
    """The t labelled `nodes` of the training graph, and their `labels` encoded in c columns."""

    nodes: np.ndarray
    labels: np.ndarray

    def matrix(self, view: View, dtype: type = np.float32) -> np.ndarray:
        """Return (n, c + 1) for a view's nodes: the label followed by 1, or zeros if unknown."""
        y = np.zeros((view.n_trained, self.labels.shape[1] + 1), dtype)
        y[self.nodes, :-1] = self.labels
        y[self.nodes, -1] = 1
        return view.reindex_from_training(y)

    def out_of_fold(self, view: View, nodes: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield, for each fold, its indices in `nodes` and the nodes whose labels must be masked.

        Unlabelled nodes form one more group, which masks none. Folds do not depend on label values.
        """
        folds = np.zeros(view.n_trained, np.float32)
        folds[self.nodes] = 1 + np.random.default_rng(0).permutation(len(self.nodes)) % FOLDS
        folds = view.reindex_from_training(folds)
        for fold in np.unique(folds[nodes]) if len(nodes) else [0]:
            yield np.flatnonzero(folds[nodes] == fold), np.flatnonzero((folds == fold) & (fold > 0))


def multi_hop_labels(graph: Neighbourhoods, y: np.ndarray, hops: int) -> list[np.ndarray]:
    """Return the 1-hop mean, 2-hop mean and damped sum up to `hops` of a `KnownLabels.matrix`."""
    one_hop = graph.mean(y)
    two_hops = farthest = graph.mean(one_hop)
    damped_sum = one_hop + DAMPING * two_hops
    for distance in range(2, hops):
        farthest = graph.mean(farthest)
        damped_sum += DAMPING**distance * farthest
    return [one_hop, two_hops, damped_sum]


def mean_label(totals: np.ndarray) -> np.ndarray:
    """Divide (n, c + 1) sums of labels by their total weight, which stays in the last column."""
    weights = totals[:, -1:]
    return np.hstack([totals[:, :-1] / np.where(weights > 0, weights, 1), weights])
