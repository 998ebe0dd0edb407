"""What all ways of partitioning a view share."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from ..graph.view import View

NODES_PER_PART = 64
FEWEST_PARTS = 32
MOST_PARTS = 4096


def partition(
    view: View, parts: int | None, divide: Callable[[sparse.csr_array, int], np.ndarray]
) -> np.ndarray:
    """(n,) int32: each visible node's part, numbered without gaps; -1 for a hidden node.

    `divide` gets a symmetric, unweighted, loop-free matrix and a count from 2 to n − 1. Anything
    else can corrupt Metis's heap.
    """
    visible = np.flatnonzero(view.visible)
    wanted = parts or min(max(FEWEST_PARTS, len(visible) // NODES_PER_PART), MOST_PARTS)
    if 1 < wanted < len(visible):
        edges = view.edges
        # With offsets of the indices' type, scipy makes no copy of the indices.
        indptr = edges.indptr.astype(np.int32 if len(edges.indices) < 2**31 else np.int64)
        present = (np.ones(len(edges.indices), bool), edges.indices, indptr)
        matrix = sparse.csr_array(present, shape=(edges.node_count, edges.node_count))
        if view.edges.directed:
            matrix = matrix + matrix.T
        if len(visible) < len(view.visible):
            matrix = matrix[visible][:, visible]
        found = divide(matrix, wanted)
    else:
        found = np.arange(len(visible)) % wanted
    assignment = np.full(len(view.visible), -1, np.int32)
    assignment[visible] = np.unique(found, return_inverse=True)[1]
    return assignment
