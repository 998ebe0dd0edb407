"""How much more often than by chance an edge joins two nodes of one class."""

import numpy as np

from .record import Adjacency, Nodes

ROWS_AT_ONCE = 2**16  # bounds the temporary arrays


def adjusted_homophily(nodes: Nodes, edges: Adjacency) -> float | None:
    """(h − Σ_k p_k²) / (1 − Σ_k p_k²), or None where that has no value (Platonov et al. 2023).

    Among the edges between labelled nodes, h is the share within a class and p_k the share of
    their ends in class k. It is 1 if all stay within a class, and about 0 if classes do not matter.
    """
    if nodes.label_kind != "classification":
        return None
    counts = np.zeros(len(nodes.classes or ()))
    alike = 0
    for first in range(0, edges.node_count, ROWS_AT_ONCE):
        indptr = edges.indptr[first : first + ROWS_AT_ONCE + 1]
        sources = nodes.labels.take(edges.indices[indptr[0] : indptr[-1]])
        destinations = np.repeat(nodes.labels[first : first + ROWS_AT_ONCE], np.diff(indptr))
        known = (sources >= 0) & (destinations >= 0)
        counts += np.bincount(np.r_[sources[known], destinations[known]], minlength=len(counts))
        alike += int(np.count_nonzero(known & (sources == destinations)))
    if np.count_nonzero(counts) < 2:
        return None
    chance = np.square(counts / counts.sum()).sum()
    return float((2 * alike / counts.sum() - chance) / (1 - chance))
