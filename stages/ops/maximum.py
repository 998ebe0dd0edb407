"""Max aggregation. The backward pass needs only the winning source of each output."""

from typing import Any

import numpy as np
import torch
from numba import get_num_threads, prange
from torch import Tensor

from . import backend
from .backend import array
from .cpu.jit import inlined, parallel_kernel, share
from .csr import CSR
from .sparse import require_rows


def row_maximum(csr: CSR, x: Tensor) -> Tensor:
    """y[v] = max over the sources u of row v of x[u], column by column; 0 for an empty row.

    x: (columns, width) → (rows, width)
    """
    require_rows(x, csr.columns)
    if backend.on_numba(x):
        return _Maximum.apply(csr, x)
    if csr.on_triton:
        from .cuda import maxima

        return maxima.row_maximum(csr, x)
    rows, columns = csr.coordinates
    # torch splits the gradient with a starting value that ties, so start from one that cannot.
    lowest = x.new_full((csr.rows, x.shape[1]), -torch.inf)
    largest = lowest.scatter_reduce(0, rows[:, None].expand(-1, x.shape[1]), x[columns], "amax")
    return largest.where(csr.indptr.diff()[:, None] > 0, 0)


class _Maximum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, csr: CSR, x: Tensor) -> Tensor:
        out = x.new_empty(csr.rows, x.shape[1])
        ctx.winners = np.empty(out.shape, np.int32)
        ctx.shape = x.shape
        indptr, indices, _ = csr.arrays
        maximise(indptr, indices, array(x), array(out), ctx.winners, get_num_threads())
        return out

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor]:
        out = gradient.new_zeros(ctx.shape)
        route_back(ctx.winners, array(gradient), array(out), get_num_threads())
        return None, out


@inlined
def _reduce(sources: np.ndarray, x: np.ndarray, best: np.ndarray, winners: np.ndarray) -> None:
    for column in range(len(best)):
        best[column] = x[sources[0], column] if len(sources) else 0
        winners[column] = sources[0] if len(sources) else -1
    for entry in range(1, len(sources)):
        source = sources[entry]
        message = x[source]
        for column in range(len(best)):
            value = message[column]
            current = best[column]
            better = (value > current) | (value != value)  # a NaN wins, so that it is not hidden
            best[column] = value if better else current
            winners[column] = source if better else winners[column]


@parallel_kernel
def maximise(
    indptr: np.ndarray,
    indices: np.ndarray,
    x: np.ndarray,
    out: np.ndarray,
    winners: np.ndarray,
    threads: int,
) -> None:
    """Write each row's maxima to `out`, and their sources to `winners`: −1 for an empty row."""
    for thread in prange(threads):
        first, last = share(indptr, thread, threads)
        for row in range(first, last):
            _reduce(indices[indptr[row] : indptr[row + 1]], x, out[row], winners[row])


@parallel_kernel
def route_back(winners: np.ndarray, gradient: np.ndarray, out: np.ndarray, threads: int) -> None:
    """Add each output's gradient to `out`, in the row of the source that won it."""
    # Threads take columns, not rows: two rows may share a winner.
    rows, width = winners.shape
    for thread in prange(threads):
        for row in range(rows):
            for column in range(width * thread // threads, width * (thread + 1) // threads):
                if winners[row, column] >= 0:
                    out[winners[row, column], column] += gradient[row, column]
