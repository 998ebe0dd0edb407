"""Max aggregation. The backward pass needs only the argmax of each output."""

from typing import Any

import numpy as np
import torch
from numba import get_num_threads, prange
from torch import Tensor

from . import backend
from .backend import array
from .cpu.jit import csr_thread_range, inlined, parallel_kernel
from .csr import CSR
from .sparse import require_rows


def row_maximum(csr: CSR, x: Tensor) -> Tensor:
    """Compute y[v] = max_u x[u] element-wise, over the non-zeros (v, u). An empty row gives 0.

    x: (n_src, width) → (n_dst, width)
    """
    require_rows(x, csr.columns)
    if backend.on_numba(x):
        return _Maximum.apply(csr, x)
    if csr.on_triton:
        from .cuda import aggregation

        return aggregation.row_maximum(csr, x)
    rows, columns = csr.coordinates
    # torch shares the gradient with an initial value that ties, so start from −∞.
    lowest = x.new_full((csr.rows, x.shape[1]), -torch.inf)
    largest = lowest.scatter_reduce(0, rows[:, None].expand(-1, x.shape[1]), x[columns], "amax")
    return largest.where(csr.indptr.diff()[:, None] > 0, 0)


class _Maximum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, csr: CSR, x: Tensor) -> Tensor:
        out = x.new_empty(csr.rows, x.shape[1])
        ctx.argmax = np.empty(out.shape, np.int32)
        ctx.shape = x.shape
        indptr, indices, _ = csr.arrays
        max_forward(indptr, indices, array(x), array(out), ctx.argmax, get_num_threads())
        return out

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor]:
        out = gradient.new_zeros(ctx.shape)
        max_backward(ctx.argmax, array(gradient), array(out), get_num_threads())
        return None, out


@inlined
def _reduce(sources: np.ndarray, x: np.ndarray, best: np.ndarray, argmax: np.ndarray) -> None:
    for column in range(len(best)):
        best[column] = x[sources[0], column] if len(sources) else 0
        argmax[column] = sources[0] if len(sources) else -1
    for nonzero in range(1, len(sources)):
        source = sources[nonzero]
        message = x[source]
        for column in range(len(best)):
            value = message[column]
            current = best[column]
            better = (value > current) | (value != value)  # NaN propagates
            best[column] = value if better else current
            argmax[column] = source if better else argmax[column]


@parallel_kernel
def max_forward(
    indptr: np.ndarray,
    indices: np.ndarray,
    x: np.ndarray,
    out: np.ndarray,
    argmax: np.ndarray,
    threads: int,
) -> None:
    """Write each row's maxima to `out`, and their source rows to `argmax` (−1 if it is empty)."""
    for thread in prange(threads):
        first, last = csr_thread_range(indptr, thread, threads)
        for row in range(first, last):
            _reduce(indices[indptr[row] : indptr[row + 1]], x, out[row], argmax[row])


@parallel_kernel
def max_backward(argmax: np.ndarray, gradient: np.ndarray, out: np.ndarray, threads: int) -> None:
    """Add each output's gradient to `out`, in the row of its argmax."""
    # Threads divide the columns, because two rows may have the same argmax.
    rows, width = argmax.shape
    for thread in prange(threads):
        for row in range(rows):
            for column in range(width * thread // threads, width * (thread + 1) // threads):
                if argmax[row, column] >= 0:
                    out[argmax[row, column], column] += gradient[row, column]
