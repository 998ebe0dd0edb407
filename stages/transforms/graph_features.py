"""Node features from the graph: neighbour aggregates, structural features and spectral ones."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ..graph.halo import NO_HALO, Halo
from ..graph.record import Adjacency
from ..graph.relations import relations_of, to_undirected, undirected_edges, with_halo_degrees
from ..graph.view import View
from ..ops.cpu.jit import kernel
from ..sampling.block import Operator
from ..sampling.expansion import full_graph_block

MEAN, SUM, SYMMETRIC = Operator("mean"), Operator("sum"), Operator("symmetric")
PAGERANK_STEPS = 10
DAMPING = 0.85
# The clustering coefficient is estimated from at most this many of a node's neighbours.
MAX_NEIGHBOURS = 48
# The sample size is at most this number divided by the number of directed edges, but at least 4.
CLUSTERING_WORK = 200_000_000
# Subspace iteration takes this many QR steps, with POWER cheaper sparse products between two.
N_ITERATIONS = 5
POWER = 4


class Neighbourhoods:
    """Neighbour aggregators, which map (n, f) to (n, f) float32. An isolated node gets zeros."""

    def __init__(self, edges: Adjacency) -> None:
        self.edges = edges
        self._block = full_graph_block(edges)

    def mean(self, x: np.ndarray) -> np.ndarray:
        """Compute D⁻¹ A x."""
        return self._block.matrix(MEAN).apply_to_array(x)

    def gcn_propagate(self, x: np.ndarray) -> np.ndarray:
        """Compute D^-½ A D^-½ x."""
        return self._block.matrix(SYMMETRIC).apply_to_array(x)

    def sum(self, x: np.ndarray) -> np.ndarray:
        """Compute A x."""
        return self._block.matrix(SUM).apply_to_array(x)

    def maximum(self, x: np.ndarray) -> np.ndarray:
        return self._block.maximum(_tensor(x)).numpy()

    def minimum(self, x: np.ndarray) -> np.ndarray:
        return -self.maximum(-x)

    def std(self, x: np.ndarray) -> np.ndarray:
        return np.sqrt(np.maximum(self.mean(x**2) - self.mean(x) ** 2, 0))


def undirected_neighbourhoods(view: View) -> Neighbourhoods:
    """Return the aggregators over all of a view's edges, whatever their direction."""
    return view.halo.shared(
        "undirected",
        lambda halo: Neighbourhoods(with_halo_degrees(undirected_edges(view), halo)),
    )


def separate_relations(view: View) -> list[Adjacency]:
    """Return the edges of each relation and direction."""
    return view.halo.shared("relations", lambda _: relations_of(view, "both", "separate"))


def _tensor(x: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(np.ascontiguousarray(x, np.float32))


def structural_features(graph: Neighbourhoods, halo: Halo = NO_HALO) -> np.ndarray:
    """Return (n, 4): log1p of degree, weighted degree and PageRank, and the clustering coefficient.

    They are comparable between graphs. The graph must be undirected.
    """
    edges = graph.edges
    weights = edges.weighted_degrees[:, None]
    pagerank = np.ones_like(weights)
    for _ in range(halo.n_steps(PAGERANK_STEPS)):
        messages = halo.exchange("pagerank", pagerank / np.where(weights > 0, weights, 1))
        pagerank = 1 - DAMPING + DAMPING * graph.sum(messages)
    sizes = np.log1p(np.column_stack([np.diff(edges.indptr), weights, pagerank]))
    sample_size = np.clip(CLUSTERING_WORK // (1 + len(edges.indices)), 4, MAX_NEIGHBOURS)
    clustering = _clustering(edges.indptr, edges.indices, int(sample_size))
    return halo.exchange("features", np.column_stack([sizes, clustering]).astype(np.float32))


def node_structure(view: View, graph: Neighbourhoods) -> np.ndarray:
    """Return the `structural_features` of a view, given its `undirected_neighbourhoods`."""
    return view.halo.shared("structure", partial(structural_features, graph))


def edge_summaries(view: View, relations: list[Adjacency]) -> np.ndarray:
    """Concatenate the `edge_summary` of each of a view's `separate_relations`."""
    return view.halo.shared(
        "edges", lambda halo: halo.exchange("summary", np.hstack([*map(edge_summary, relations)]))
    )


def edge_summary(edges: Adjacency) -> np.ndarray:
    """Return (n, 1 + f): log(1 + in-degree), and the mean features of a node's incoming edges."""
    counts = np.diff(edges.indptr)
    columns = [np.log1p(counts)]
    if edges.features is not None:
        edge_ids = np.arange(len(edges.indices))
        weights = 1 / counts[edges.targets()]
        mean = sparse.csr_array((weights, edge_ids, edges.indptr), (len(counts), len(edge_ids)))
        columns.append(mean @ edges.features)
    return np.column_stack(columns).astype(np.float32)


@kernel
def _clustering(indptr: np.ndarray, indices: np.ndarray, sample_size: int) -> np.ndarray:
    """Estimate each node's local clustering coefficient from evenly spaced neighbours: (n,)."""
    n_nodes = len(indptr) - 1
    neighbour_of = np.full(n_nodes, -1, np.int32)
    coefficients = np.zeros(n_nodes, np.float32)
    for node in range(n_nodes):
        neighbours = indices[indptr[node] : indptr[node + 1]]
        if len(neighbours) < 2:
            continue
        for neighbour in neighbours:
            neighbour_of[neighbour] = node
        sample = neighbours[:: -(-len(neighbours) // sample_size)]
        n_triangles = 0
        for neighbour in sample:
            for other in indices[indptr[neighbour] : indptr[neighbour + 1]]:
                n_triangles += neighbour_of[np.uint32(other)] == node
        coefficients[node] = n_triangles / (len(sample) * (len(neighbours) - 1))
    return coefficients


def fit_spectrum(view: View, width: int) -> np.ndarray:
    """Return regularised spectral embeddings (Qin and Rohe 2013), (n, width).

    They are the leading eigenvectors of D_τ^-½ A D_τ^-½, with D_τ = D + mean degree · I.
    Each row is scaled to a mean square of 1. An isolated node gets zeros.
    """
    graph = Neighbourhoods(to_undirected(view.edges))
    degrees = graph.edges.weighted_degrees[:, None]
    scale = (degrees + (degrees.mean() or 1)) ** -0.5

    def multiply(vectors: Tensor) -> Tensor:
        x = vectors.numpy()
        for _ in range(POWER):
            x = scale * graph.sum(scale * x)
        return torch.from_numpy(x)

    vectors = top_eigenvectors(multiply, len(degrees), width, N_ITERATIONS) * (degrees > 0)
    lengths = np.sqrt(np.mean(vectors**2, axis=1, keepdims=True))
    return vectors / np.where(lengths > 0, lengths, 1)


def spectral_features(view: View, graph: Neighbourhoods, spectrum: np.ndarray) -> np.ndarray:
    """Average the embedding over each node's neighbours, which also works for unseen nodes."""
    return graph.mean(view.reindex_from_training(spectrum))


def top_eigenvectors(
    multiply: Callable[[Tensor], Tensor], size: int, n_vectors: int, n_iterations: int
) -> np.ndarray:
    """Find (size, n_vectors) leading eigenvectors by subspace iteration (Halko et al. 2011).

    `multiply` applies a symmetric positive semi-definite (size, size) matrix. Eigenvalues descend.
    """
    start = np.random.default_rng(0).standard_normal((size, min(n_vectors, size)), np.float32)
    basis = torch.from_numpy(start)
    for _ in range(n_iterations):
        basis = torch.linalg.qr(multiply(basis)).Q.contiguous()
    _, rotation = torch.linalg.eigh(basis.T @ multiply(basis))
    return (basis @ rotation.flip(1)).numpy()
