"""Where the entries of a sparse matrix are, with the forms of that which are worth keeping."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from graphmill.ops.cpu.jit import kernel


class DevicePattern(NamedTuple):
    """A pattern as int64 tensors. `rows` and `columns` are (m,), in the pattern's own order.

    `indptr` and `sorted_columns` are the CSR that torch asks for, with each row ascending, and
    `order` (m,) takes values from the pattern's order to that one.
    """

    rows: Tensor
    columns: Tensor
    indptr: Tensor
    sorted_columns: Tensor
    order: Tensor


@dataclass(frozen=True, eq=False)
class CSR:
    """A CSR structure: `indptr` (rows + 1,) int64 and `indices` (m,) int32, in any order.

    `groups` has, for each row or column number, a key under which related rows sort together.
    """

    indptr: np.ndarray
    indices: np.ndarray
    columns: int
    groups: np.ndarray | None = None
    _devices: dict[torch.device, DevicePattern] = field(default_factory=dict, init=False)
    _orders: dict[torch.device, Tensor] = field(default_factory=dict, init=False)
    _tops: dict[int, "CSR"] = field(default_factory=dict, init=False)

    @property
    def rows(self) -> int:
        return len(self.indptr) - 1

    @cached_property
    def transposed(self) -> tuple["CSR", np.ndarray]:
        """The transpose, and for each of its entries the (m,) position in this pattern."""
        indptr, indices, order = _transpose(self.indptr, self.indices, self.columns)
        return CSR(indptr, indices, self.rows, self.groups), order

    def transposing(self, device: torch.device) -> Tensor:
        """Those positions, on a device."""
        if device not in self._orders:
            self._orders[device] = torch.from_numpy(self.transposed[1]).to(device)
        return self._orders[device]

    def top(self, rows: int) -> "CSR":
        """The first `rows` rows."""
        if rows not in self._tops:
            indices = self.indices[: self.indptr[rows]]
            self._tops[rows] = CSR(self.indptr[: rows + 1], indices, self.columns)
        return self._tops[rows]

    def on(self, device: torch.device) -> DevicePattern:
        if device not in self._devices:
            indptr = torch.from_numpy(self.indptr).to(device)
            columns = torch.from_numpy(self.indices).to(device, torch.int64)
            rows = torch.repeat_interleave(indptr.diff(), output_size=len(columns))
            order = torch.argsort(rows * self.columns + columns)
            self._devices[device] = DevicePattern(rows, columns, indptr, columns[order], order)
        return self._devices[device]


@kernel
def _transpose(
    indptr: np.ndarray, indices: np.ndarray, columns: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    # A counting sort. Counts start two places up, so that filling leaves the offsets in place.
    offsets = np.zeros(columns + 2, np.int64)
    for column in indices:
        offsets[column + 2] += 1
    for column in range(columns):
        offsets[column + 2] += offsets[column + 1]
    rows = np.empty(len(indices), np.int32)
    order = np.empty(len(indices), np.int64)
    for row in range(len(indptr) - 1):
        for entry in range(indptr[row], indptr[row + 1]):
            place = offsets[indices[entry] + 1]
            offsets[indices[entry] + 1] = place + 1
            rows[place] = row
            order[place] = entry
    return offsets[:-1], rows, order
