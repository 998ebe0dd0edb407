"""The training labels of nodes as inputs. A node's own label never reaches it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..graph.view import View
from .neighbourhoods import Neighbourhoods

FOLDS = 8
# The share of a label that each further hop passes on.
DAMPING = 0.85


class KnownLabels(NamedTuple):
    """t `nodes` of the training graph, and their (t, c) `labels` as the outputs that are right."""

    nodes: np.ndarray
    labels: np.ndarray

    def on(self, view: View, dtype: type = np.float32) -> np.ndarray:
        """(n, c + 1): a node's label followed by 1, or zeros if it is not known."""
        y = np.zeros((view.trained_count, self.labels.shape[1] + 1), dtype)
        y[self.nodes, :-1] = self.labels
        y[self.nodes, -1] = 1
        return view.carried_over(y)

    def out_of_fold(self, view: View, nodes: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Groups of positions in `nodes`, each with the nodes whose labels it must not see.

        Nodes without a known label are one group, which sees all. The folds depend on no label.
        """
        folds = np.zeros(view.trained_count, np.float32)
        folds[self.nodes] = 1 + np.random.default_rng(0).permutation(len(self.nodes)) % FOLDS
        folds = view.carried_over(folds)
        for fold in np.unique(folds[nodes]) if len(nodes) else [0]:
            yield np.flatnonzero(folds[nodes] == fold), np.flatnonzero((folds == fold) & (fold > 0))


def spread_labels(graph: Neighbourhoods, y: np.ndarray, hops: int) -> list[np.ndarray]:
    """Three of (n, c + 1): y's mean at one hop, at two, and within `hops` as PageRank weighs."""
    one = graph.mean(y)
    two = farthest = graph.mean(one)
    within = one + DAMPING * two
    for distance in range(2, hops):
        farthest = graph.mean(farthest)
        within += DAMPING**distance * farthest
    return [one, two, within]


def mean_label(totals: np.ndarray) -> np.ndarray:
    """(n, c + 1): sums of labels divided by their weight, which stays in the last column."""
    weights = totals[:, -1:]
    return np.hstack([totals[:, :-1] / np.where(weights > 0, weights, 1), weights])
