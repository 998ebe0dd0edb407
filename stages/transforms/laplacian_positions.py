"""The smoothest eigenvectors of the Laplacian, as features (Dwivedi et al. 2023)."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from scipy.sparse.linalg import eigsh

from ..graph.view import View
from ..storage.artifact import Arrays

MOST_DENSE = 500


def compute(view: View, width: int) -> Arrays:
    """(n, width): in each component, eigenvectors 2 … width + 1 of I − D^-½ A D^-½.

    Edges count in both directions. Each vector has a mean square of 1 whatever the size of its
    component, and a component with too few nodes has zeros for the rest.
    """
    a = view.edges.to_scipy()
    a = a.maximum(a.T)
    a.eliminate_zeros()
    _, components = csgraph.connected_components(a, directed=False)
    order = np.argsort(components)
    bounds = np.r_[0, np.cumsum(np.bincount(components))]
    laplacian = sparse.csr_array(csgraph.laplacian(a[order][:, order], normed=True))
    positions = np.zeros((len(order), width), np.float32)
    for number in np.flatnonzero(np.diff(bounds) > 1):
        members = slice(*bounds[number : number + 2])
        vectors = _smoothest(laplacian[members, members].astype(np.float64), width + 1)[:, 1:]
        positions[order[members], : vectors.shape[1]] = vectors * np.sqrt(len(vectors))
    return {"positions": positions}


def _smoothest(laplacian: sparse.csr_array, count: int) -> np.ndarray:
    size = laplacian.shape[0]
    if size <= max(MOST_DENSE, 2 * count):
        return np.linalg.eigh(laplacian.toarray())[1][:, :count]
    start = np.random.default_rng(0).random(size)
    # Lanczos's tolerance is relative, so it wants the eigenvalues away from 0.
    mirrored = 2 * sparse.eye_array(size) - laplacian
    return eigsh(mirrored, count, which="LA", v0=start, tol=1e-6)[1][:, ::-1]
