"""Dot products of pairs of rows on the CPU, without gathering a copy of the rows for each pair."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from .backend import array
from .cpu.jit import parallel_kernel, reordering_kernel
from .csr import CSR
from .sparse import SparseMatrix, require_rows


class PairDots(torch.autograd.Function):
    """Computes ⟨z_u, z_v⟩ for z (n, width) and (k, 2) pairs (u, v) of row indices: (k, 1)."""

    @staticmethod
    def forward(ctx: Any, z: Tensor, pairs: np.ndarray) -> Tensor:
        if pairs.size and not 0 <= pairs.min() <= pairs.max() < len(z):
            raise IndexError(f"A pair has a row index outside the range 0 to {len(z) - 1}.")
        ctx.save_for_backward(z)
        ctx.pairs = np.ascontiguousarray(pairs, np.int64)
        vectors = array(z)
        return torch.from_numpy(row_dots(vectors, vectors, *ctx.pairs.T))[:, None]

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        (z,) = ctx.saved_tensors
        out = z.new_zeros(z.shape)
        _pair_gradients(array(z), ctx.pairs, array(gradient[:, 0]), array(out))
        return out, None


@reordering_kernel
def row_dots(
    left: np.ndarray, right: np.ndarray, left_rows: np.ndarray, right_rows: np.ndarray
) -> np.ndarray:
    """Compute ⟨left[left_rows[i]], right[right_rows[i]]⟩ for each i, without bounds checks."""
    dots = np.empty(len(left_rows), np.float32)
    for pair in range(len(left_rows)):
        left_row = left[left_rows[pair]]
        right_row = right[right_rows[pair]]
        total = np.float32(0)
        for column in range(len(left_row)):
            total += left_row[column] * right_row[column]
        dots[pair] = total
    return dots


@reordering_kernel
def _pair_gradients(z: np.ndarray, pairs: np.ndarray, g: np.ndarray, out: np.ndarray) -> None:
    """Accumulate ∂z_u += g z_v and ∂z_v += g z_u in `out`."""
    for pair in range(len(pairs)):
        scale = g[pair]
        for endpoint in range(2):
            total = out[pairs[pair, endpoint]]
            other = z[pairs[pair, 1 - endpoint]]
            for column in range(len(total)):
                total[column] += scale * other[column]


def edge_dots(csr: CSR, a: Tensor, b: Tensor) -> Tensor:
    """Compute ⟨a[v], b[u]⟩ at each non-zero (v, u) of `csr` (SDDMM), on the CPU: (nnz,)."""
    require_rows(a, csr.n_rows)
    require_rows(b, csr.n_columns)
    return _EdgeDots.apply(csr, a, b)


class _EdgeDots(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, csr: CSR, a: Tensor, b: Tensor) -> Tensor:
        ctx.csr = csr
        ctx.save_for_backward(a, b)
        indptr, indices, _ = csr.arrays
        return torch.from_numpy(_edge_dots(indptr, indices, array(a), array(b)))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor, Tensor]:
        a, b = ctx.saved_tensors
        matrix = SparseMatrix(ctx.csr, gradient)
        return None, matrix.apply(b), matrix.apply_transposed(a)


@parallel_kernel
def _edge_dots(indptr: np.ndarray, indices: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    dots = np.empty(len(indices), np.float32)
    for row in prange(len(indptr) - 1):
        for nonzero in range(indptr[row], indptr[row + 1]):
            source = indices[nonzero]
            total = np.float32(0)
            for column in range(a.shape[1]):
                total += a[row, column] * b[source, column]
            dots[nonzero] = total
    return dots
