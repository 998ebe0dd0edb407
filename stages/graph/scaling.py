"""Row normalisation of matrices."""

import numpy as np
from scipy import sparse

from .record import FeatureMatrix


def l1_normalise(features: FeatureMatrix) -> FeatureMatrix:
    """Divide each row by its L1 norm. A row of zeros is unchanged."""
    norms = abs(features).sum(axis=1)
    norms[norms == 0] = 1
    if isinstance(features, np.ndarray):
        return features / norms[:, None]
    values = features.data / np.repeat(norms, np.diff(features.indptr))
    return sparse.csr_array((values, features.indices, features.indptr), shape=features.shape)


def l2_normalise(features: FeatureMatrix) -> FeatureMatrix:
    """Divide each row by its L2 norm, so that the dot products of rows are cosine similarities."""
    lengths = np.sqrt((features * features).sum(axis=1))
    factors = 1 / np.maximum(lengths, np.float32(1e-12))
    if isinstance(features, np.ndarray):
        return factors[:, None] * features
    values = features.data * factors.repeat(np.diff(features.indptr))
    return sparse.csr_array((values, features.indices, features.indptr), shape=features.shape)


def scaled_rows(matrix: sparse.csr_array, power: float) -> sparse.csr_array:
    """Compute D^-power A, where D is the diagonal matrix of the row sums."""
    sums = matrix.sum(axis=1)
    return sparse.csr_array(sparse.diags_array(np.where(sums > 0, sums, 1) ** -power) @ matrix)
