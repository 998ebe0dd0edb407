"""Telling whether the order of the two ends in an edge table means anything."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

# In standard deviations, how far the degrees must be from those of edges that point at random.
EVIDENCE = 6


def has_direction(sources: np.ndarray, targets: np.ndarray, count: int) -> bool:
    """For rows among `count` nodes that do not list each edge both ways.

    Programs write an undirected edge from its earlier node in some order, which leaves no cycle, or
    else either way at random. Then each node sends about half of its edges.
    """
    proper = sources != targets
    entries = (np.ones(proper.sum(), bool), (sources[proper], targets[proper]))
    arcs = sparse.csr_array(entries, shape=(count, count))
    if connected_components(arcs, connection="strong")[0] == count:
        return False
    sent = np.diff(arcs.indptr)
    received = np.bincount(arcs.indices, minlength=count)
    linked = sent + received > 0
    degrees = (sent + received)[linked]
    # At random, each of these terms has the mean 1 and the variance 2 (1 − 1 / degree).
    excess = ((sent - received)[linked].astype(float) ** 2 / degrees - 1).sum()
    return bool(abs(excess) > EVIDENCE * np.sqrt((2 * (1 - 1 / degrees)).sum()))
