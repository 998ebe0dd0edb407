"""Colour refinement, the 1-WL test (Weisfeiler and Leman 1968). It is exact: nothing is hashed."""

import numpy as np
from scipy import sparse

from ...graph.record import Adjacency, FeatureMatrix
from .jit import kernel


def node_colours(edges: Adjacency, features: FeatureMatrix) -> np.ndarray:
    """Return each node's stable colour, (n,) int64, from the features and the edge weights.

    Two nodes share a colour for as long as their neighbours' colours form the same multiset.
    """
    x = sparse.csr_array(features)
    x.sort_indices()
    colours = _multiset_ids(x.indptr, x.indices.astype(np.int64) << 32 | x.data.view(np.uint32))
    weights = edges.to_scipy().data.view(np.uint32)
    while True:
        neighbourhoods = _multiset_ids(edges.indptr, colours[edges.indices] << 32 | weights)
        new_colours = np.unique(colours << 32 | neighbourhoods, return_inverse=True)[1]
        if new_colours.max() == colours.max():
            return colours
        colours = new_colours


def graph_colours(edges: Adjacency, features: FeatureMatrix, graph_index: np.ndarray) -> np.ndarray:
    """Return each graph's colour, (graphs,) int64. Equal colours mean 1-WL equivalence."""
    colours = node_colours(edges, features)[np.argsort(graph_index)]
    return _multiset_ids(np.r_[0, np.cumsum(np.bincount(graph_index))], colours)


def _multiset_ids(indptr: np.ndarray, items: np.ndarray) -> np.ndarray:
    """Number the rows from 0, giving the same id to rows with equal multisets of items."""
    return np.unique(_trie_ends(indptr.astype(np.int64), items), return_inverse=True)[1]


@kernel
def _trie_ends(indptr: np.ndarray, items: np.ndarray) -> np.ndarray:
    """Insert each row's sorted items into one trie, and return the trie node where each ends."""
    children = {(0, 0): 1}
    ends = np.zeros(len(indptr) - 1, np.int64)
    for row in range(len(ends)):
        for item in np.sort(items[indptr[row] : indptr[row + 1]]):
            ends[row] = children.setdefault((ends[row], item), len(children) + 1)
    return ends
