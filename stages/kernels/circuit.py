"""A matrix applied through shared intermediate sums, forward and transposed."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from graphmill.kernels.pattern import Pattern
from graphmill.kernels.rows import select_rows
from graphmill.kernels.sparse import Product, SparseMatrix, require_rows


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
        return self.matrix.pattern.columns - int(self.levels[-2])

    def __matmul__(self, x: Tensor) -> Tensor:
        """(inputs, width) → (outputs, width)."""
        return Product.apply(self, x)

    def apply(self, x: Tensor) -> Tensor:
        require_rows(x, self.inputs)
        known = x.new_empty(self.matrix.pattern.columns, x.shape[1])
        known[: len(x)] = x
        *hidden, last = self._groups
        for group in hidden:
            start = group.pattern.columns
            known[start : start + group.pattern.rows] = group.apply(known[:start])
        return last.apply(known)

    def apply_transposed(self, x: Tensor) -> Tensor:
        return self.transposed.apply(x)

    @cached_property
    def _groups(self) -> list[SparseMatrix]:
        indptr, indices = self.matrix.pattern.indptr, self.matrix.pattern.indices
        groups = []
        for first, last in zip(self.levels[:-1], self.levels[1:], strict=True):
            entries = slice(indptr[first], indptr[last])
            offsets = indptr[first : last + 1] - indptr[first]
            pattern = Pattern(offsets, indices[entries], self.inputs + int(first))
            groups.append(SparseMatrix(pattern, self.matrix.values[entries]))
        return groups

    @cached_property
    def transposed(self) -> "Circuit":
        """The same wires run backwards: outputs become inputs, and the levels come in reverse."""
        count, flipped = int(self.levels[-2]), self.matrix.transposed
        outputs = self.matrix.pattern.rows - count
        backwards = np.arange(count)[::-1]
        rows = np.r_[self.inputs + backwards, : self.inputs]
        renamed = np.r_[outputs + backwards, :outputs].astype(np.int32)
        indptr, entries = select_rows(flipped.pattern.indptr, rows)
        pattern = Pattern(indptr, renamed[flipped.pattern.indices[entries]], outputs + count)
        values = flipped.values[torch.from_numpy(entries).to(flipped.values.device)]
        levels = np.r_[count - self.levels[-2::-1], count + self.inputs]
        return Circuit(SparseMatrix(pattern, values), levels)
