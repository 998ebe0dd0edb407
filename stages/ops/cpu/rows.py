"""Selecting and transposing the rows of a CSR structure or a dense matrix, in numpy arrays."""

from typing import NamedTuple

import numpy as np
from numba import prange

from .jit import kernel, parallel_kernel
from .vector import LINE, load, prefetch, prefetch_item, store, zeros

# How far ahead of the copy the kernels prefetch.
ROWS_AHEAD = 12
ITEMS_AHEAD = 96


class CSRArrays(NamedTuple):
    """A CSR structure on the host: `indptr` (rows + 1,) int64 and `indices` (m,) int32."""

    indptr: np.ndarray
    indices: np.ndarray
    columns: int

    @property
    def rows(self) -> int:
        return len(self.indptr) - 1

    def transposed(self) -> tuple["CSRArrays", np.ndarray]:
        """The transpose, with ascending rows, and the (m,) position here of each of its entries."""
        indptr, indices, order = _transpose(self.indptr, self.indices, self.columns)
        return CSRArrays(indptr, indices, self.rows), order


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


def select_rows(indptr: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The `indptr` of a CSR of `rows` alone, and the old position of each of its entries."""
    return _select_rows(indptr, rows.astype(np.int32, copy=False))


@kernel
def _select_rows(indptr: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    offsets = np.zeros(len(rows) + 1, np.int64)
    for place, row in enumerate(rows):
        offsets[place + 1] = offsets[place] + indptr[row + 1] - indptr[row]
    entries = np.empty(offsets[-1], np.int64)
    for place, row in enumerate(rows):
        row_entries = entries[offsets[place] : offsets[place + 1]]
        for step in range(len(row_entries)):
            row_entries[step] = indptr[row] + step
    return offsets, entries


@kernel
def reached(indptr: np.ndarray, indices: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """(n,) bool: the nodes in the (n,) mask `rows`, and their neighbours."""
    found = rows.copy()
    for row in np.flatnonzero(rows):
        for column in indices[indptr[row] : indptr[row + 1]]:
            found[np.uint32(column)] = True
    return found


@parallel_kernel
def take_rows(x: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    """out = x[rows], for float32. Unlike numpy, it prefetches the next rows."""
    for place in prange(len(rows)):
        later = rows[min(int(np.int64(place)) + ROWS_AHEAD, len(rows) - 1)]
        for column in range(0, x.shape[1], LINE):
            prefetch(zeros(LINE), x, later, column)
            used = x.shape[1] - column
            store(load(zeros(LINE), x, rows[place], column, used), out, place, column, used)


@parallel_kernel
def take_items(items: np.ndarray, places: np.ndarray) -> np.ndarray:
    """items[places], for a one-dimensional array. It prefetches the next items."""
    out = np.empty(len(places), items.dtype)
    for item in prange(len(places)):
        later = min(int(np.int64(item)) + ITEMS_AHEAD, len(places) - 1)
        prefetch_item(items, places[np.uint64(later)])
        out[item] = items[np.uint64(places[item])]
    return out
