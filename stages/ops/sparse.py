"""The product of a sparse and a dense matrix, which is both aggregation and a first layer."""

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

from graphmill.ops import backend
from graphmill.ops.backend import array
from graphmill.ops.cpu.jit import parallel_kernel, share
from graphmill.ops.cpu.panels import gather_row, scatter_row
from graphmill.ops.cpu.rows import select_rows
from graphmill.ops.csr import CSR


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
    """A CSR whose row i is the matrix's row rows[i], or row i if `rows` is empty."""

    rows: np.ndarray
    indptr: np.ndarray
    indices: np.ndarray
    values: np.ndarray


@dataclass(frozen=True, eq=False)
class SparseMatrix:
    """A pattern with (m,) float32 `values`. No entry appears twice.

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
        return SparseMatrix(csr, self.values[: len(csr.indices)])

    @cached_property
    def transposed(self) -> "SparseMatrix":
        values = self.values[self.csr.transposing(self.values.device)]
        return SparseMatrix(self.csr.transposed[0], values, self.reused)

    @cached_property
    def schedule(self) -> Schedule:
        """Only the order of work changes, so no state moves and no result differs by a bit."""
        csr, values = self.csr, array(self.values)
        if csr.groups is None:
            return Schedule(np.empty(0, np.int64), csr.indptr, csr.indices, values)
        rows = np.argsort(csr.groups[: csr.rows], kind="stable")
        indptr, entries = select_rows(csr.indptr, rows)
        return Schedule(rows, indptr, csr.indices[entries], values[entries])

    def __matmul__(self, x: Tensor) -> Tensor:
        """(rows, columns) @ (columns, width) → (rows, width)."""
        return Product.apply(self, x)

    def apply(self, x: Tensor) -> Tensor:
        require_rows(x, self.csr.columns)
        if backend.on_triton(x):
            return self._fastest(x)(x)
        if not backend.on_numba(x):
            return self._by_torch(x)
        out = x.new_empty(self.csr.rows, x.shape[1])
        _gather(*self.schedule, array(x), array(out), get_num_threads())
        return out

    def apply_transposed(self, x: Tensor) -> Tensor:
        if self.reused or not backend.on_numba(x):
            return self.transposed.apply(x)
        require_rows(x, self.csr.rows)
        indptr, indices = self.csr.indptr, self.csr.indices
        # Each thread adds into a copy of the result, which pays only if rows are hit many times.
        threads = min(get_num_threads(), max(1, len(indices) // max(1, 4 * self.csr.columns)))
        copies = x.new_zeros(threads, self.csr.columns, x.shape[1])
        _scatter(indptr, indices, array(self.values), array(x), array(copies))
        return copies[0] if threads == 1 else copies.sum(0)

    def _by_torch(self, x: Tensor) -> Tensor:
        return self._torch_csr @ x.contiguous()

    def _by_triton(self, x: Tensor) -> Tensor:
        from graphmill.ops.cuda.sums import product

        return product(self.csr, self.values, x.bfloat16() if backend.in_bf16() else x)

    def _fastest(self, x: Tensor) -> Callable[[Tensor], Tensor]:
        """cuSPARSE first needs sorted rows, so only a matrix that is reused holds a race."""
        if self.reused and x.shape[1] not in self._torch_wins:
            by_torch, by_triton = (_seconds(way, x) for way in (self._by_torch, self._by_triton))
            self._torch_wins[x.shape[1]] = by_torch < by_triton
        return self._by_torch if self._torch_wins.get(x.shape[1]) else self._by_triton

    @cached_property
    def _torch_wins(self) -> dict[int, bool]:
        """By width."""
        return {}

    @cached_property
    def _torch_csr(self) -> Tensor:
        stored = self.csr.on(self.values.device)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # "CSR is in beta"
            return torch.sparse_csr_tensor(
                stored.indptr, stored.sorted_columns, self.values[stored.order], self.shape
            )


# Node states, one to a row. Only a network's first layer meets sparse ones.
Rows = Tensor | SparseMatrix


def _seconds(product: Callable[[Tensor], Tensor], x: Tensor) -> float:
    """The least of three. Reading a result waits for the device."""
    return min(timeit.repeat(lambda: product(x)[:1].cpu(), number=1, repeat=3))


def require_rows(x: Tensor, rows: int) -> None:
    """The kernels check no bounds, so a tensor of the wrong height must not reach them."""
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
            start, stop, row = indptr[turn], indptr[turn + 1], rows[turn] if len(rows) else turn
            gather_row(indices[start:], values[start:stop], x, out, row, 0, x.shape[1])


@parallel_kernel
def _scatter(
    indptr: np.ndarray, indices: np.ndarray, values: np.ndarray, x: np.ndarray, copies: np.ndarray
) -> None:
    for thread in prange(len(copies)):
        first, last = share(indptr, thread, len(copies))
        out = copies[thread]
        for row in range(first, last):
            start, stop = indptr[row], indptr[row + 1]
            scatter_row(indices[start:stop], values[start:stop], x, out, row)
