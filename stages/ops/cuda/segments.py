"""Rows cut into segments, so that a hub does not keep one thread block busy after all others."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import torch
import triton
from torch import Tensor

from ..csr import CSR

LONGEST_SEGMENT = 512
# The tile that a program reads at a time.
TILE_ENTRIES = 16
MOST_TILE_COLUMNS = 128


class Segments(NamedTuple):
    """Segment j has the entries from starts[j] to before stops[j], all in row rows[j].

    The first `row_count` segments begin the rows, and the others continue long rows.
    """

    rows: Tensor
    starts: Tensor
    stops: Tensor
    row_count: int

    def launch(self, width: int) -> tuple[tuple[int, int], dict[str, int]]:
        """A kernel's grid, and its tile of E entries by C columns."""
        columns = min(triton.next_power_of_2(width), MOST_TILE_COLUMNS)
        return (len(self.rows), triton.cdiv(width, columns)), {"E": TILE_ENTRIES, "C": columns}

    def row_sums(self, partial: Tensor) -> Tensor:
        """Add up the sums of each row's segments, in place: (segments, …) → (rows, …)."""
        count = self.row_count
        return partial[:count].index_add_(0, self.rows[count:], partial[count:].clone())


_cache: WeakKeyDictionary[CSR, Segments] = WeakKeyDictionary()


def segments_of(csr: CSR) -> Segments:
    if csr not in _cache:
        continuations = (csr.indptr.diff() - 1).clamp(min=0) // LONGEST_SEGMENT
        long_rows = torch.repeat_interleave(continuations)
        first_of_row = (continuations.cumsum(0) - continuations)[long_rows]
        within_row = 1 + torch.arange(len(long_rows), device=csr.device) - first_of_row
        rows = torch.cat([torch.arange(csr.rows, device=csr.device), long_rows])
        starts = torch.cat([csr.indptr[:-1], csr.indptr[long_rows] + within_row * LONGEST_SEGMENT])
        stops = torch.minimum(starts + LONGEST_SEGMENT, csr.indptr[rows + 1])
        _cache[csr] = Segments(rows, starts, stops, csr.rows)
    return _cache[csr]
