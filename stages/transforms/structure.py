"""What the edges alone say of a node, in terms that mean the same in any graph."""

import numpy as np
from scipy import sparse

from ..graph.record import Adjacency
from ..ops.cpu.jit import kernel
from .neighbourhoods import Neighbourhoods

PAGERANK_STEPS = 10
DAMPING = 0.85
# The clustering coefficient of a node with more neighbours is estimated from this many.
MOST_NEIGHBOURS = 48
# In a graph of millions of entries it is from fewer: this many divided by the entries, or 4.
CLUSTERING_WORK = 200_000_000


def structure(graph: Neighbourhoods) -> np.ndarray:
    """(n, 4), of undirected edges: the clustering coefficient, and log(1 + x) of the degree, of
    the total weight and of the PageRank.
    """
    edges = graph.edges
    weights = edges.weighted_degrees[:, None]
    rank = np.ones_like(weights)
    for _ in range(PAGERANK_STEPS):
        rank = 1 - DAMPING + DAMPING * graph.total(rank / np.where(weights > 0, weights, 1))
    sizes = np.log1p(np.column_stack([np.diff(edges.indptr), weights, rank]))
    asked = np.clip(CLUSTERING_WORK // (1 + len(edges.indices)), 4, MOST_NEIGHBOURS)
    clustering = _clustering(edges.indptr, edges.indices, int(asked))
    return np.column_stack([sizes, clustering]).astype(np.float32)


def edge_summary(edges: Adjacency) -> np.ndarray:
    """(n, 1 + f): log(1 + the number of edges into a node), and the mean of their features."""
    counts = np.diff(edges.indptr)
    columns = [np.log1p(counts)]
    if edges.features is not None:
        entries = np.arange(len(edges.indices))
        shares = 1 / counts[edges.destinations()]
        mean = sparse.csr_array((shares, entries, edges.indptr), (len(counts), len(entries)))
        columns.append(mean @ edges.features)
    return np.column_stack(columns).astype(np.float32)


@kernel
def _clustering(indptr: np.ndarray, indices: np.ndarray, most_asked: int) -> np.ndarray:
    """(n,): the share of the pairs of a node's neighbours that are neighbours themselves."""
    count = len(indptr) - 1
    neighbour_of = np.full(count, -1, np.int32)
    shares = np.zeros(count, np.float32)
    for node in range(count):
        neighbours = indices[indptr[node] : indptr[node + 1]]
        if len(neighbours) < 2:
            continue
        for neighbour in neighbours:
            neighbour_of[neighbour] = node
        asked = neighbours[:: -(-len(neighbours) // most_asked)]
        shared = 0
        for neighbour in asked:
            for other in indices[indptr[neighbour] : indptr[neighbour + 1]]:
                shared += neighbour_of[np.uint32(other)] == node
        shares[node] = shared / (len(asked) * (len(neighbours) - 1))
    return shares
