"""Laplacian eigenvector positional encodings (Dwivedi et al. 2023)."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from scipy.sparse.linalg import eigsh

from ..graph.view import View
from ..storage.artifact import Arrays

MAX_DENSE_NODES = 500  # larger components use a sparse eigensolver


def compute(view: View, width: int) -> Arrays:
    """Return `positions` (n, width): eigenvectors 2 … width + 1 of I − D^-½ A D^-½, per component.

    Edges are treated as undirected. Each vector has a mean square of 1 whatever the size of its
    component. A component with too few nodes is padded with zeros.
    """
    a = view.edges.to_scipy()
    a = a.maximum(a.T)
    a.eliminate_zeros()
    _, components = csgraph.connected_components(a, directed=False)
    order = np.argsort(components)
    bounds = np.r_[0, np.cumsum(np.bincount(components))]
    laplacian = sparse.csr_array(csgraph.laplacian(a[order][:, order], normed=True))
    positions = np.zeros((len(order), width), np.float32)
    for component in np.flatnonzero(np.diff(bounds) > 1):
        members = slice(*bounds[component : component + 2])
        block = laplacian[members, members].astype(np.float64)
        vectors = _lowest_eigenvectors(block, width + 1)[:, 1:]
        positions[order[members], : vectors.shape[1]] = vectors * np.sqrt(len(vectors))
    return {"positions": positions}


def _lowest_eigenvectors(laplacian: sparse.csr_array, n_vectors: int) -> np.ndarray:
    n_nodes = laplacian.shape[0]
    if n_nodes <= max(MAX_DENSE_NODES, 2 * n_vectors):
        return np.linalg.eigh(laplacian.toarray())[1][:, :n_vectors]
    start = np.random.default_rng(0).random(n_nodes)
    # The Lanczos tolerance is relative, so the wanted eigenvalues are moved away from 0.
    mirrored = 2 * sparse.eye_array(n_nodes) - laplacian
    return eigsh(mirrored, n_vectors, which="LA", v0=start, tol=1e-6)[1][:, ::-1]
