"""Random partitioning into equal parts, which ignores the edges: the baseline for the others."""

import numpy as np

from ..graph.view import View
from .partition import partition


def compute(view: View, parts: int | None) -> np.ndarray:
    rng = np.random.default_rng(0)
    return partition(view, parts, lambda matrix, k: rng.permutation(matrix.shape[0]) % k)
