"""The leading eigenvectors of a matrix, by subspace iteration (Halko et al. 2011)."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor


def leading_vectors(
    multiply: Callable[[Tensor], Tensor], size: int, count: int, iterations: int
) -> np.ndarray:
    """(size, count) float32, orthonormal, by falling eigenvalue.

    `multiply` applies a symmetric (size, size) matrix that has no negative eigenvalue.
    """
    start = np.random.default_rng(0).standard_normal((size, min(count, size)), np.float32)
    basis = torch.from_numpy(start)
    for _ in range(iterations):
        basis = torch.linalg.qr(multiply(basis)).Q.contiguous()
    _, rotation = torch.linalg.eigh(basis.T @ multiply(basis))
    return (basis @ rotation.flip(1)).numpy()
