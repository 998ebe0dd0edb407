"""Parts of equal size that ignore the edges: the baseline for any other partition."""

import numpy as np
from scipy import sparse

from ..graph.view import View
from .partition import partition


def compute(view: View, parts: int | None) -> np.ndarray:
    return partition(view, parts, _divide)


def _divide(matrix: sparse.csr_array, parts: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(matrix.shape[0]) % parts
