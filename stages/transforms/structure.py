"""Structural node features, which depend only on the edges and are comparable between graphs."""

import numpy as np
from scipy import sparse

from ..graph.record import Adjacency
from ..ops.cpu.jit import kernel
from .neighbourhoods import Neighbourhoods

PAGERANK_STEPS = 10
DAMPING = 0.85
# The clustering coefficient is estimated from at most this many of a node's neighbours.
MAX_NEIGHBOURS = 48
# In a large graph the sample shrinks to this budget divided by the directed edges, but at least 4.
CLUSTERING_WORK = 200_000_000


def structural_features(graph: Neighbourhoods) -> np.ndarray:
    """Return (n, 4): log1p of degree, weighted degree and PageRank, and the clustering coefficient.

    The graph must be undirected.
    """
    edges = graph.edges
    weights = edges.weighted_degrees[:, None]
    rank = np.ones_like(weights)
    for _ in range(PAGERANK_STEPS):
        rank = 1 - DAMPING + DAMPING * graph.sum(rank / np.where(weights > 0, weights, 1))
    sizes = np.log1p(np.column_stack([np.diff(edges.indptr), weights, rank]))
    sample_size = np.clip(CLUSTERING_WORK // (1 + len(edges.indices)), 4, MAX_NEIGHBOURS)
    clustering = _clustering(edges.indptr, edges.indices, int(sample_size))
    return np.column_stack([sizes, clustering]).astype(np.float32)


def edge_summary(edges: Adjacency) -> np.ndarray:
    """Return (n, 1 + f): log(1 + in-degree), and the mean features of a node's incoming edges."""
    counts = np.diff(edges.indptr)
    columns = [np.log1p(counts)]
    if edges.features is not None:
        edge_ids = np.arange(len(edges.indices))
        weights = 1 / counts[edges.destinations()]
        mean = sparse.csr_array((weights, edge_ids, edges.indptr), (len(counts), len(edge_ids)))
        columns.append(mean @ edges.features)
    return np.column_stack(columns).astype(np.float32)


@kernel
def _clustering(indptr: np.ndarray, indices: np.ndarray, sample_size: int) -> np.ndarray:
    """Estimate each node's local clustering coefficient from evenly spaced neighbours: (n,)."""
    count = len(indptr) - 1
    neighbour_of = np.full(count, -1, np.int32)
    coefficients = np.zeros(count, np.float32)
    for node in range(count):
        neighbours = indices[indptr[node] : indptr[node + 1]]
        if len(neighbours) < 2:
            continue
        for neighbour in neighbours:
            neighbour_of[neighbour] = node
        sample = neighbours[:: -(-len(neighbours) // sample_size)]
        triangles = 0
        for neighbour in sample:
            for other in indices[indptr[neighbour] : indptr[neighbour + 1]]:
                triangles += neighbour_of[np.uint32(other)] == node
        coefficients[node] = triangles / (len(sample) * (len(neighbours) - 1))
    return coefficients
