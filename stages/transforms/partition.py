"""The steps that all graph partitioning methods share."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from ..graph.view import View

NODES_PER_PART = 64
MIN_PARTS = 32
MAX_PARTS = 4096


def partition(
    view: View, parts: int | None, divide: Callable[[sparse.csr_array, int], np.ndarray]
) -> np.ndarray:
    """Return each node's part, (n,) int32, numbered consecutively, with −1 for a hidden node.

    `divide` gets a symmetric, unweighted matrix without self loops, and a number of parts from 2 to
    n − 1. Any other input can corrupt METIS's heap.
    """
    visible_nodes = np.flatnonzero(view.visible)
    n_parts = parts or min(max(MIN_PARTS, len(visible_nodes) // NODES_PER_PART), MAX_PARTS)
    if 1 < n_parts < len(visible_nodes):
        edges = view.edges
        # scipy copies the indices unless `indptr` has the same dtype.
        indptr = edges.indptr.astype(np.int32 if len(edges.indices) < 2**31 else np.int64)
        csr = (np.ones(len(edges.indices), bool), edges.indices, indptr)
        matrix = sparse.csr_array(csr, shape=(edges.n_nodes, edges.n_nodes))
        if view.edges.directed:
            matrix = matrix + matrix.T
        if len(visible_nodes) < len(view.visible):
            matrix = matrix[visible_nodes][:, visible_nodes]
        visible_parts = divide(matrix, n_parts)
    else:
        visible_parts = np.arange(len(visible_nodes)) % n_parts
    assignment = np.full(len(view.visible), -1, np.int32)
    assignment[visible_nodes] = np.unique(visible_parts, return_inverse=True)[1]
    return assignment
