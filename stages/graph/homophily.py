"""Adjusted homophily: how much more often than at random an edge stays within a class."""

import numpy as np

from .record import Adjacency, Nodes

CHUNK_ROWS = 2**16  # bounds the temporary arrays


def adjusted_homophily(nodes: Nodes, edges: Adjacency) -> float | None:
    """Compute (h − Σ_k p_k²) / (1 − Σ_k p_k²), or None if it is undefined (Platonov et al. 2023).

    Among the edges between labelled nodes, h is the fraction within a class and p_k the fraction of
    their endpoints in class k. The result is 1 if h is 1, and about 0 for random edges.
    """
    if nodes.label_kind != "classification":
        return None
    counts = np.zeros(len(nodes.classes or ()))
    within_class = 0
    for first in range(0, edges.node_count, CHUNK_ROWS):
        indptr = edges.indptr[first : first + CHUNK_ROWS + 1]
        sources = nodes.labels.take(edges.indices[indptr[0] : indptr[-1]])
        destinations = np.repeat(nodes.labels[first : first + CHUNK_ROWS], np.diff(indptr))
        known = (sources >= 0) & (destinations >= 0)
        counts += np.bincount(np.r_[sources[known], destinations[known]], minlength=len(counts))
        within_class += int(np.count_nonzero(known & (sources == destinations)))
    if np.count_nonzero(counts) < 2:
        return None
    expected = np.square(counts / counts.sum()).sum()
    return float((2 * within_class / counts.sum() - expected) / (1 - expected))
