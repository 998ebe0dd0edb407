"""Aggregation through shared partial sums, which is how a HAG (Jia et al. 2020) is evaluated."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from . import backend
from .backend import array
from .cpu.jit import csr_thread_range, inlined, parallel_kernel
from .cpu.panels import gather_row
from .cpu.rows import CSRArrays
from .cpu.threads import get_num_threads
from .sparse import Product, SparseMatrix, max_backward, max_forward, require_rows, row_maximum

# A level with fewer non-zeros runs on one thread, as starting the others would take longer.
MIN_PARALLEL_NNZ = 2048


@dataclass(frozen=True, eq=False)
class Circuit:
    """A linear circuit: input rows are summed into intermediate rows, and both into output rows.

    `matrix` has a row for each intermediate and then each output, and a column for each input and
    then each intermediate. `levels` holds the row offsets of the levels, each of which reads only
    inputs and earlier levels. The last level is the outputs.
    """

    matrix: SparseMatrix
    levels: np.ndarray

    @property
    def n_intermediates(self) -> int:
        return int(self.levels[-2])

    @property
    def n_inputs(self) -> int:
        return self.matrix.csr.n_columns - self.n_intermediates

    @property
    def n_outputs(self) -> int:
        return self.matrix.csr.n_rows - self.n_intermediates

    def __matmul__(self, x: Tensor) -> Tensor:
        """Apply the circuit, with gradients: (n_inputs, width) → (n_outputs, width)."""
        return Product.apply(self, x)

    def apply(self, x: Tensor) -> Tensor:
        require_rows(x, self.n_inputs)
        if not backend.on_numba(x):
            return self._by_level(x, SparseMatrix.apply)
        indptr, indices, _ = self.matrix.csr.arrays
        values = array(self.matrix.values)
        sums = array(x.new_empty(self.n_intermediates, x.shape[1]))
        out = x.new_empty(self.n_outputs, x.shape[1])
        _run(indptr, indices, values, self.levels, array(x), sums, array(out), get_num_threads())
        return out

    def maximum(self, x: Tensor) -> Tensor:
        """Apply the circuit with max in place of each sum, ignoring the matrix's values."""
        require_rows(x, self.n_inputs)
        if not backend.on_numba(x):
            return self._by_level(x, lambda level, states: row_maximum(level.csr, states))
        return _Maximum.apply([level.csr.arrays for level in self._level_matrices], x)

    def _by_level(self, x: Tensor, step: Callable[[SparseMatrix, Tensor], Tensor]) -> Tensor:
        *inner_levels, output_level = self._level_matrices
        for level in inner_levels:
            x = torch.cat([x, step(level, x)])
        return step(output_level, x)

    def apply_transposed(self, x: Tensor) -> Tensor:
        return self.transposed.apply(x)

    @cached_property
    def _level_matrices(self) -> list[SparseMatrix]:
        """One matrix per level, whose columns are the inputs and all earlier intermediates."""
        csr = self.matrix.csr
        matrices = []
        for first, last in pairwise(self.levels.tolist()):
            indptr = csr.indptr[first : last + 1]
            nonzeros = slice(int(indptr[0]), int(indptr[-1]))
            level = csr.like(indptr - nonzeros.start, csr.indices[nonzeros], self.n_inputs + first)
            matrices.append(SparseMatrix(level, self.matrix.values[nonzeros]))
        return matrices

    @cached_property
    def transposed(self) -> "Circuit":
        """The transposed circuit: outputs become inputs, and the levels run in reverse order."""
        n_intermediates = self.n_intermediates
        transpose = self.matrix.transposed
        reverse_order = np.arange(n_intermediates)[::-1]
        rows = np.r_[self.n_inputs + reverse_order, : self.n_inputs]
        new_columns = np.r_[self.n_outputs + reverse_order, : self.n_outputs].astype(np.int32)
        csr, nonzeros = transpose.csr.select(backend.upload(rows, transpose.csr.device))
        indices = backend.upload(new_columns, csr.device)[csr.indices]
        csr = csr.like(csr.indptr, indices, self.n_outputs + n_intermediates)
        levels = np.r_[n_intermediates - self.levels[-2::-1], n_intermediates + self.n_inputs]
        return Circuit(SparseMatrix(csr, transpose.values[nonzeros]), levels)


class _Maximum(torch.autograd.Function):
    """Max aggregation level by level, in one buffer of inputs, intermediates and outputs."""

    @staticmethod
    def forward(ctx: Any, levels: list[CSRArrays], x: Tensor) -> Tensor:
        buffer = x.new_empty(levels[-1].n_columns + levels[-1].n_rows, x.shape[1])
        buffer[: len(x)] = x
        states = array(buffer)
        ctx.argmax = argmax = np.empty(buffer.shape, np.int32)
        ctx.rows = [slice(level.n_columns, level.n_columns + level.n_rows) for level in levels]
        n_threads = get_num_threads()
        for level, rows in zip(levels, ctx.rows, strict=True):
            max_forward(level.indptr, level.indices, states, states[rows], argmax[rows], n_threads)
        return buffer[ctx.rows[-1]].clone()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor]:
        buffer = gradient.new_zeros(ctx.argmax.shape)
        buffer[ctx.rows[-1]] = gradient
        for rows in reversed(ctx.rows):
            max_backward(ctx.argmax[rows], array(buffer[rows]), array(buffer), get_num_threads())
        return None, buffer[: ctx.rows[0].start]


@inlined
def _sum_rows(
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    x: np.ndarray,
    sums: np.ndarray,
    out: np.ndarray,
    thread: int,
    n_threads: int,
) -> None:
    first, last = csr_thread_range(indptr, thread, n_threads)
    for row in range(first, last):
        start = indptr[row]
        stop = indptr[row + 1]
        gather_row(indices[start:], values[start:stop], (x, sums), out, row)


@parallel_kernel
def _run(
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    levels: np.ndarray,
    x: np.ndarray,
    sums: np.ndarray,
    out: np.ndarray,
    n_threads: int,
) -> None:
    for level in range(len(levels) - 1):
        offsets = indptr[levels[level] : levels[level + 1] + 1]
        level_out = out if level == len(levels) - 2 else sums[levels[level] : levels[level + 1]]
        if n_threads == 1 or offsets[-1] - offsets[0] < MIN_PARALLEL_NNZ:
            _sum_rows(offsets, indices, values, x, sums, level_out, 0, 1)
        else:
            for thread in prange(n_threads):
                _sum_rows(offsets, indices, values, x, sums, level_out, thread, n_threads)
