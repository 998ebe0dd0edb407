"""Reductions at the entries of a CSR, on the CPU, for samplers that weigh edges."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from ..backend import array
from ..csr import CSR
from ..sparse import SparseMatrix, require_rows
from .jit import kernel, parallel_kernel


def column_squares(matrix: SparseMatrix) -> np.ndarray:
    """(columns,) float64: each column's sum of squares."""
    return _column_squares(matrix.csr.arrays.indices, array(matrix.values), matrix.csr.columns)


def entry_dots(csr: CSR, a: Tensor, b: Tensor) -> Tensor:
    """(m,): ⟨a[v], b[u]⟩ at each entry (v, u). a: (rows, width), b: (columns, width)."""
    require_rows(a, csr.rows)
    require_rows(b, csr.columns)
    return _EntryDots.apply(csr, a, b)


class _EntryDots(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, csr: CSR, a: Tensor, b: Tensor) -> Tensor:
        ctx.csr = csr
        ctx.save_for_backward(a, b)
        return torch.from_numpy(_dots(csr.arrays.indptr, csr.arrays.indices, array(a), array(b)))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor, Tensor]:
        a, b = ctx.saved_tensors
        matrix = SparseMatrix(ctx.csr, gradient)
        return None, matrix.apply(b), matrix.apply_transposed(a)


@kernel
def _column_squares(indices: np.ndarray, values: np.ndarray, columns: int) -> np.ndarray:
    sums = np.zeros(columns)
    for entry, column in enumerate(indices):
        sums[column] += np.float64(values[entry]) ** 2
    return sums


@parallel_kernel
def _dots(indptr: np.ndarray, indices: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    dots = np.empty(len(indices), np.float32)
    for row in prange(len(indptr) - 1):
        for entry in range(indptr[row], indptr[row + 1]):
            source = indices[entry]
            total = np.float32(0)
            for column in range(a.shape[1]):
                total += a[row, column] * b[source, column]
            dots[entry] = total
    return dots
