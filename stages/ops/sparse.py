"""The product of a sparse and a dense matrix: sum aggregation, and a layer on sparse features."""

import timeit
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from numba import get_num_threads, prange
from torch import Tensor

from . import backend
from .backend import array
from .cpu.jit import parallel_kernel, share
from .cpu.panels import gather_row, scatter_row
from .cpu.rows import select_rows
from .csr import CSR

# A slab of columns must fit in a typical last cache. It is copied first, which pays only if each
# of its rows is then read so many times.
SLAB_WIDTHS = (64, 32, 16)
SLAB_BYTES = 2**24
READS_TO_REPAY = 24


class LinearMap(Protocol):
    """A constant matrix A that can be applied from either side."""

    def apply(self, x: Tensor) -> Tensor:
        """A x."""

    def apply_transposed(self, x: Tensor) -> Tensor:
        """Aᵀ x."""


class Product(torch.autograd.Function):
    """y = A x, whose gradient is ∂x = Aᵀ ∂y."""

    @staticmethod
    def forward(ctx: Any, matrix: LinearMap, x: Tensor) -> Tensor:
        ctx.matrix = matrix
        return matrix.apply(x)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor]:
        return None, ctx.matrix.apply_transposed(gradient)


class Schedule(NamedTuple):
    """A matrix with its rows in the order in which the CPU kernels visit them.

    Row i here is the matrix's row rows[i]. An empty `rows` stands for the matrix's own order.
    """

    rows: np.ndarray
    indptr: np.ndarray
    indices: np.ndarray
    values: np.ndarray


@dataclass(frozen=True, eq=False)
class SparseMatrix:
    """A CSR structure with (m,) float32 `values`. No entry appears twice.

    A matrix that is `reused` over many steps stores its transpose for the backward pass. On the
    CPU any other one scatters instead, which is slower than a product but faster than transposing.
    """

    csr: CSR
    values: Tensor
    reused: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        return self.csr.rows, self.csr.columns

    def top(self, rows: int) -> "SparseMatrix":
        """The first `rows` rows."""
        csr = self.csr.top(rows)
        return SparseMatrix(csr, self.values[: csr.entries])

    @cached_property
    def transposed(self) -> "SparseMatrix":
        csr, order = self.csr.transposed
        return SparseMatrix(csr, self.values[order], self.reused)

    @cached_property
    def schedule(self) -> Schedule:
        """The rows sorted by `csr.groups`. That changes the order of work, and no result."""
        csr = self.csr.arrays
        values = array(self.values)
        if self.csr.groups is None:
            return Schedule(np.empty(0, np.int64), csr.indptr, csr.indices, values)
        rows = np.argsort(self.csr.groups[: csr.rows], kind="stable")
        indptr, entries = select_rows(csr.indptr, rows)
        return Schedule(rows, indptr, csr.indices[entries], values[entries])

    def __matmul__(self, x: Tensor) -> Tensor:
        """(rows, columns) @ (columns, width) → (rows, width)."""
        return Product.apply(self, x)

    def apply(self, x: Tensor) -> Tensor:
        require_rows(x, self.csr.columns)
        if self.csr.on_triton:
            return self._fastest(x)(x)
        if not backend.on_numba(x):
            return self._by_torch(x)
        out = x.new_empty(self.csr.rows, x.shape[1])
        width = self._slab_width(x)
        if width == x.shape[1]:
            _gather(*self.schedule, array(x), array(out), get_num_threads())
            return out
        for start in range(0, x.shape[1], width):
            columns = slice(start, start + width)
            _gather(*self.schedule, array(x[:, columns]), array(out)[:, columns], get_num_threads())
        return out

    def _slab_width(self, x: Tensor) -> int:
        """The columns to sum at a time. A copy of a few stays in a cache that all overflow."""
        fitting = [width for width in SLAB_WIDTHS if 4 * width * len(x) <= SLAB_BYTES]
        are_read_often = self.csr.entries >= READS_TO_REPAY * max(self.shape)
        overflows = x.nbytes > 4 * SLAB_BYTES
        return fitting[0] if fitting and are_read_often and overflows else x.shape[1]

    def apply_transposed(self, x: Tensor) -> Tensor:
        if self.reused or not backend.on_numba(x):
            return self.transposed.apply(x)
        require_rows(x, self.csr.rows)
        indptr, indices, columns = self.csr.arrays
        # Each thread adds into a copy of the result, which pays only if rows are hit many times.
        threads = min(get_num_threads(), max(1, len(indices) // max(1, 4 * columns)))
        copies = x.new_zeros(threads, columns, x.shape[1])
        _scatter(indptr, indices, array(self.values), array(x), array(copies))
        return copies[0] if threads == 1 else copies.sum(0)

    def _by_torch(self, x: Tensor) -> Tensor:
        return self._torch_csr @ x.contiguous()

    def _by_triton(self, x: Tensor) -> Tensor:
        from .cuda.sums import product

        return product(self.csr, self.values, x.bfloat16() if self.csr.accelerations.bf16 else x)

    def _fastest(self, x: Tensor) -> Callable[[Tensor], Tensor]:
        """Triton's product, or cuSPARSE's if the matrix is reused and that was timed as faster.

        cuSPARSE needs sorted rows, and sorting does not pay for a matrix that is used once.
        """
        width = x.shape[1]
        if self.reused and width not in self._torch_is_faster:
            by_torch = _seconds(self._by_torch, x)
            by_triton = _seconds(self._by_triton, x)
            self._torch_is_faster[width] = by_torch < by_triton
        return self._by_torch if self._torch_is_faster.get(width) else self._by_triton

    @cached_property
    def _torch_is_faster(self) -> dict[int, bool]:
        """The result of `_fastest`'s timing, for each width of x."""
        return {}

    @cached_property
    def _torch_csr(self) -> Tensor:
        columns, order = self.csr.ascending
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # "CSR is in beta"
            return torch.sparse_csr_tensor(self.csr.indptr, columns, self.values[order], self.shape)


# Node states, one to a row. Only a network's first layer gets sparse ones.
Rows = Tensor | SparseMatrix


def _seconds(product: Callable[[Tensor], Tensor], x: Tensor) -> float:
    """The shortest of three timings. Copying a row of the result waits for the device."""
    return min(timeit.repeat(lambda: product(x)[:1].cpu(), number=1, repeat=3))


def require_rows(x: Tensor, rows: int) -> None:
    """Raise unless x has that many rows. The kernels themselves check no bounds."""
    if len(x) != rows:
        raise ValueError(f"Expected a tensor of {rows} rows, got shape {tuple(x.shape)}.")


@parallel_kernel
def _gather(
    rows: np.ndarray,
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    x: np.ndarray,
    out: np.ndarray,
    threads: int,
) -> None:
    for thread in prange(threads):
        first, last = share(indptr, thread, threads)
        for turn in range(first, last):
            start = indptr[turn]
            stop = indptr[turn + 1]
            row = rows[turn] if len(rows) else turn
            gather_row(indices[start:], values[start:stop], x, out, row, 0, x.shape[1])


@parallel_kernel
def _scatter(
    indptr: np.ndarray, indices: np.ndarray, values: np.ndarray, x: np.ndarray, copies: np.ndarray
) -> None:
    for thread in prange(len(copies)):
        first, last = share(indptr, thread, len(copies))
        out = copies[thread]
        for row in range(first, last):
            start = indptr[row]
            stop = indptr[row + 1]
            scatter_row(indices[start:stop], values[start:stop], x, out, row)
