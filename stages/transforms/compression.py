"""Wide features as a few dense columns: the numbers as they are, and the rest projected."""

from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ..graph.record import FeatureMatrix
from ..graph.view import View
from ..ops.csr import CSR
from ..ops.sparse import SparseMatrix
from .subspace import leading_vectors

# Of many columns, one that fewer rows fill is left out. It is as a rule a one-hot id.
FEWEST_ROWS = 3
FITTED_ROWS = 50_000
ITERATIONS = 3


class Compression(NamedTuple):
    """X → [X[:, kept] ‖ X basis]. `basis` (f, k) has zeros for the kept columns, and k may be 0."""

    kept: np.ndarray
    basis: np.ndarray

    def __call__(self, features: FeatureMatrix) -> np.ndarray:
        """(n, f) → (n, kept + k) float32."""
        if not self.basis.size:
            return dense_columns(features, self.kept)
        projected = _as_tensor(features) @ torch.from_numpy(self.basis)
        return np.hstack([dense_columns(features, self.kept), projected.numpy()])


def fit_compression(view: View, width: int) -> Compression:
    """Up to `width` columns are all kept. Of more, those that most rows fill are, if they are few.

    The others are projected on their `width` leading singular vectors, to a mean square of 1.
    """
    rows = fitting_rows(view)
    filled = filled_rows(rows)
    usable = filled >= (FEWEST_ROWS if len(filled) > width else 0)
    if usable.sum() <= width:
        return Compression(np.flatnonzero(usable), np.empty((len(usable), 0), np.float32))
    numbers = filled > 0.9 * rows.shape[0]
    kept = numbers & (numbers.sum() <= width)
    others = np.flatnonzero(usable & ~kept)
    matrix = _as_tensor(rows[:, others])
    transpose = matrix.T if isinstance(matrix, Tensor) else matrix.transposed
    vectors = leading_vectors(lambda x: transpose @ (matrix @ x), len(others), width, ITERATIONS)
    basis = np.zeros((len(usable), vectors.shape[1]), np.float32)
    basis[others] = vectors / float((matrix @ torch.from_numpy(vectors)).square().mean().sqrt())
    return Compression(np.flatnonzero(kept), basis)


def fitting_rows(view: View) -> FeatureMatrix:
    """The features of the visible nodes, or of a sample of them."""
    nodes = np.flatnonzero(view.visible)
    if len(nodes) > FITTED_ROWS:
        nodes = np.sort(np.random.default_rng(0).choice(nodes, FITTED_ROWS, replace=False))
    return view.features[nodes]


def filled_rows(features: FeatureMatrix) -> np.ndarray:
    """(f,): in how many rows each column is not 0."""
    return np.asarray((features != 0).sum(axis=0))


def dense_columns(features: FeatureMatrix, columns: np.ndarray) -> np.ndarray:
    chosen = features[:, columns]
    return np.ascontiguousarray(chosen if isinstance(chosen, np.ndarray) else chosen.toarray())


def _as_tensor(features: FeatureMatrix) -> Tensor | SparseMatrix:
    if not sparse.issparse(features):
        return torch.from_numpy(features)
    rows = sparse.csr_array(features)
    csr = CSR.from_numpy(rows.indptr.astype(np.int64), rows.indices.astype(np.int32), rows.shape[1])
    return SparseMatrix(csr, torch.from_numpy(rows.data))
