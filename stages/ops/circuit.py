"""A matrix applied through shared intermediate sums, forward and transposed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numba import get_num_threads, prange
from torch import Tensor

from graphmill.ops import backend
from graphmill.ops.backend import array
from graphmill.ops.cpu.jit import inlined, parallel_kernel, share
from graphmill.ops.cpu.panels import gather_row
from graphmill.ops.cpu.rows import select_rows
from graphmill.ops.csr import CSR
from graphmill.ops.maximum import maximise, route_back, row_maximum
from graphmill.ops.sparse import Product, SparseMatrix, require_rows

# A level with fewer entries is done before other threads would have started on it.
THREADED_ENTRIES = 2048


@dataclass(frozen=True, eq=False)
class Circuit:
    """A linear map from `inputs` rows through k intermediates to the outputs.

    `matrix` has a row for each intermediate and then each output, and a column for each input and
    then each intermediate. `levels` holds the offsets of groups of rows that read only inputs and
    earlier groups; the last group is the outputs.
    """

    matrix: SparseMatrix
    levels: np.ndarray

    @property
    def inputs(self) -> int:
        return self.matrix.csr.columns - int(self.levels[-2])

    def __matmul__(self, x: Tensor) -> Tensor:
        """(inputs, width) → (outputs, width)."""
        return Product.apply(self, x)

    def apply(self, x: Tensor) -> Tensor:
        require_rows(x, self.inputs)
        if not backend.on_numba(x):
            return self._by_level(x, SparseMatrix.apply)
        csr, count = self.matrix.csr, int(self.levels[-2])
        hidden, out = x.new_empty(count, x.shape[1]), x.new_empty(csr.rows - count, x.shape[1])
        wires = (csr.indptr, csr.indices, array(self.matrix.values))
        _run(*wires, self.levels, array(x), array(hidden), array(out), get_num_threads())
        return out

    def maximum(self, x: Tensor) -> Tensor:
        """The same wires with max for the sum, whatever their values."""
        require_rows(x, self.inputs)
        if not backend.on_numba(x):
            return self._by_level(x, lambda group, known: row_maximum(group.csr, known))
        return _Maximum.apply([group.csr for group in self._groups], x)

    def _by_level(self, x: Tensor, step: Callable[[SparseMatrix, Tensor], Tensor]) -> Tensor:
        for group in self._groups[:-1]:
            x = torch.cat([x, step(group, x)])
        return step(self._groups[-1], x)

    def apply_transposed(self, x: Tensor) -> Tensor:
        return self.transposed.apply(x)

    @cached_property
    def _groups(self) -> list[SparseMatrix]:
        indptr, indices = self.matrix.csr.indptr, self.matrix.csr.indices
        groups = []
        for first, last in zip(self.levels[:-1], self.levels[1:], strict=True):
            entries = slice(indptr[first], indptr[last])
            offsets = indptr[first : last + 1] - indptr[first]
            csr = CSR(offsets, indices[entries], self.inputs + int(first))
            groups.append(SparseMatrix(csr, self.matrix.values[entries]))
        return groups

    @cached_property
    def transposed(self) -> "Circuit":
        """The same wires run backwards: outputs become inputs, and the levels come in reverse."""
        count, flipped = int(self.levels[-2]), self.matrix.transposed
        outputs = self.matrix.csr.rows - count
        backwards = np.arange(count)[::-1]
        rows = np.r_[self.inputs + backwards, : self.inputs]
        renamed = np.r_[outputs + backwards, :outputs].astype(np.int32)
        indptr, entries = select_rows(flipped.csr.indptr, rows)
        csr = CSR(indptr, renamed[flipped.csr.indices[entries]], outputs + count)
        values = flipped.values[torch.from_numpy(entries).to(flipped.values.device)]
        levels = np.r_[count - self.levels[-2::-1], count + self.inputs]
        return Circuit(SparseMatrix(csr, values), levels)


class _Maximum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, groups: list[CSR], x: Tensor) -> Tensor:
        known = x.new_empty(groups[-1].columns + groups[-1].rows, x.shape[1])
        known[: len(x)] = x
        values, winners = array(known), np.empty(known.shape, np.int32)
        ctx.winners, ctx.rows = winners, [slice(g.columns, g.columns + g.rows) for g in groups]
        for group, own in zip(groups, ctx.rows, strict=True):
            maximise(
                group.indptr, group.indices, values, values[own], winners[own], get_num_threads()
            )
        return known[ctx.rows[-1]].clone()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor]:
        known = gradient.new_zeros(ctx.winners.shape)
        known[ctx.rows[-1]] = gradient
        for own in reversed(ctx.rows):
            route_back(ctx.winners[own], array(known[own]), array(known), get_num_threads())
        return None, known[: ctx.rows[0].start]


@inlined
def _sum_rows(
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    x: np.ndarray,
    hidden: np.ndarray,
    out: np.ndarray,
    part: int,
    parts: int,
) -> None:
    first, last = share(indptr, part, parts)
    for row in range(first, last):
        start, stop = indptr[row], indptr[row + 1]
        gather_row(indices[start:], values[start:stop], (x, hidden), out, row, 0, x.shape[1])


@parallel_kernel
def _run(
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    levels: np.ndarray,
    x: np.ndarray,
    hidden: np.ndarray,
    out: np.ndarray,
    threads: int,
) -> None:
    for level in range(len(levels) - 1):
        offsets = indptr[levels[level] : levels[level + 1] + 1]
        target = out if level == len(levels) - 2 else hidden[levels[level] : levels[level + 1]]
        if threads == 1 or offsets[-1] - offsets[0] < THREADED_ENTRIES:
            _sum_rows(offsets, indices, values, x, hidden, target, 0, 1)
        else:
            for thread in prange(threads):
                _sum_rows(offsets, indices, values, x, hidden, target, thread, threads)
