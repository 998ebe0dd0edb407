"""Dense products x W in which W has few rows or columns, as in a classifier with few classes.

BLAS is tuned for wide matrices. On thin ones it takes several times as long as reading x.
"""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from .. import backend
from ..backend import array
from .jit import inlined, parallel_kernel, thread_range
from .threads import get_num_threads
from .vector import CACHE_LINE, REGISTER, add_scaled, load, store, zeros

MIN_ELEMENTS = 2**14  # for a smaller x, the call's overhead outweighs the gain
TILE = 8  # output rows that are accumulated together, to hide the latency of additions
CACHED_ROWS = 128  # rows of x that stay in cache while their contribution to ∂W is summed


def is_thin(x: Tensor, weight: Tensor) -> bool:
    """Return whether `ThinProduct` should compute x W."""
    fits = 0 < min(weight.shape) <= CACHE_LINE and x.dim() == 2 and x.numel() >= MIN_ELEMENTS
    return fits and backend.on_numba(x) and x.dtype == torch.float32


class ThinProduct(torch.autograd.Function):
    """y = x W + b, whose gradients are ∂x = ∂y Wᵀ, ∂W = xᵀ ∂y and ∂b = Σ ∂y. b may be None."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _product(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, g: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        needs_gradient = ctx.needs_input_grad
        return (
            _product(g, weight.T, None) if needs_gradient[0] else None,
            _transposed_product(x, g) if x.shape[1] <= g.shape[1] else _transposed_product(g, x).T,
            g.sum(0) if needs_gradient[2] else None,
        )


def _product(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if weight.shape[1] > CACHE_LINE:  # where BLAS is as fast
        return x @ weight if bias is None else torch.addmm(bias, x, weight)
    out = x.new_empty(len(x), weight.shape[1])
    start = np.zeros(weight.shape[1], np.float32) if bias is None else array(bias)
    _product_kernel(array(x), array(weight), start[None], array(out), get_num_threads())
    return out


def _transposed_product(x: Tensor, y: Tensor) -> Tensor:
    """Compute xᵀ y."""
    sums = np.zeros((get_num_threads(), x.shape[1], y.shape[1]), np.float32)
    _transposed_product_kernel(array(x), array(y), sums)
    return torch.from_numpy(sums.sum(0))


@inlined
def _tile(a: Any, b: np.ndarray, start: np.ndarray, out: np.ndarray, row: int, column: int) -> None:
    """Set out = start + a b for TILE rows and one register of columns, padding by the last row."""
    n_used = min(REGISTER, b.shape[1] - column)
    last = len(a) - 1
    last_start = len(start) - 1  # a bias has one row, which is broadcast
    like = zeros(REGISTER)
    rows = (
        row, min(row + 1, last), min(row + 2, last), min(row + 3, last),
        min(row + 4, last), min(row + 5, last), min(row + 6, last), min(row + 7, last),
    )  # fmt: skip
    t0 = t1 = t2 = t3 = t4 = t5 = t6 = t7 = like
    for k in range(len(b)):
        line = load(like, b, k, column, n_used)
        t0 = add_scaled(t0, a[rows[0], k], line)
        t1 = add_scaled(t1, a[rows[1], k], line)
        t2 = add_scaled(t2, a[rows[2], k], line)
        t3 = add_scaled(t3, a[rows[3], k], line)
        t4 = add_scaled(t4, a[rows[4], k], line)
        t5 = add_scaled(t5, a[rows[5], k], line)
        t6 = add_scaled(t6, a[rows[6], k], line)
        t7 = add_scaled(t7, a[rows[7], k], line)
    for position, total in enumerate((t0, t1, t2, t3, t4, t5, t6, t7)):
        if row + position <= last:
            initial_sum = load(like, start, min(row + position, last_start), column, n_used)
            store(initial_sum + total, out, row + position, column, n_used)


@inlined
def _tiles(a: Any, b: np.ndarray, start: np.ndarray, out: np.ndarray) -> None:
    for row in range(0, len(a), TILE):
        for column in range(0, b.shape[1], REGISTER):
            _tile(a, b, start, out, row, column)


@parallel_kernel
def _product_kernel(
    x: np.ndarray, weight: np.ndarray, bias: np.ndarray, out: np.ndarray, n_threads: int
) -> None:
    for thread in prange(n_threads):
        first, last = thread_range(thread, n_threads, len(x))
        _tiles(x[first:last], weight, bias, out[first:last])


@parallel_kernel
def _transposed_product_kernel(x: np.ndarray, y: np.ndarray, sums: np.ndarray) -> None:
    for thread in prange(len(sums)):
        first, last = thread_range(thread, len(sums), len(x))
        for start in range(first, last, CACHED_ROWS):
            stop = min(start + CACHED_ROWS, last)
            _tiles(x[start:stop].T, y[start:stop], sums[thread], sums[thread])
