"""Rows cut into segments, so that a hub does not keep one thread block busy after all others."""

from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
import triton
from torch import Tensor

from graphmill.ops.csr import CSR

LONGEST = 512
# A program reads this many entries at a time, in up to that many columns.
ENTRIES, MOST_COLUMNS = 16, 128


class Segments(NamedTuple):
    """Segment j has the entries starts[j] to stops[j] of row rows[j].

    The first `count_of_rows` are the beginnings of the rows. The rest continue long ones.
    """

    rows: Tensor
    starts: Tensor
    stops: Tensor
    indices: Tensor
    count_of_rows: int

    def launch(self, width: int) -> tuple[tuple[int, int], dict[str, int]]:
        """A kernel's grid, and the sizes of its tiles."""
        columns = min(triton.next_power_of_2(width), MOST_COLUMNS)
        return (len(self.rows), triton.cdiv(width, columns)), {"E": ENTRIES, "C": columns}

    def added(self, partial: Tensor) -> Tensor:
        """From a sum for each segment to one for each row, in place."""
        count = self.count_of_rows
        return partial[:count].index_add_(0, self.rows[count:], partial[count:].clone())


_made: WeakKeyDictionary[CSR, Segments] = WeakKeyDictionary()


def segments_of(csr: CSR, device: torch.device) -> Segments:
    if csr not in _made:
        encodings = np.maximum(np.diff(csr.indptr) - 1, 0) // LONGEST
        continued = np.repeat(np.arange(csr.rows), encodings)
        numbers = 1 + np.arange(len(continued)) - (np.cumsum(encodings) - encodings)[continued]
        rows = np.r_[: csr.rows, continued]
        starts = np.r_[csr.indptr[:-1], csr.indptr[continued] + numbers * LONGEST]
        stops = np.minimum(starts + LONGEST, csr.indptr[rows + 1])
        arrays = (rows, starts, stops, csr.indices)
        tensors: list[Any] = [torch.from_numpy(array).to(device) for array in arrays]
        _made[csr] = Segments._make([*tensors, csr.rows])
    return _made[csr]
