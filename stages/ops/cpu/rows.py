"""Picking rows out of a CSR structure or a dense matrix."""

import numpy as np
from numba import prange

from graphmill.ops.cpu.jit import kernel, parallel_kernel
from graphmill.ops.cpu.vector import LINE, load, prefetch, prefetch_item, store, zeros

# Between asking the cache for something and copying it.
ROWS_AHEAD, ITEMS_AHEAD = 12, 96


def select_rows(indptr: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The offsets of a CSR of `rows` alone, and the position of each of its entries in the old."""
    return _select_rows(indptr, rows.astype(np.int32, copy=False))


@kernel
def _select_rows(indptr: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    offsets = np.zeros(len(rows) + 1, np.int64)
    for place, row in enumerate(rows):
        offsets[place + 1] = offsets[place] + indptr[row + 1] - indptr[row]
    entries = np.empty(offsets[-1], np.int64)
    for place, row in enumerate(rows):
        own = entries[offsets[place] : offsets[place + 1]]
        for step in range(len(own)):
            own[step] = indptr[row] + step
    return offsets, entries


@kernel
def reached(indptr: np.ndarray, indices: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """(n,) bool: the rows that an (n,) mask marks, and all that they list."""
    found = rows.copy()
    for row in np.flatnonzero(rows):
        for column in indices[indptr[row] : indptr[row + 1]]:
            found[np.uint32(column)] = True
    return found


@parallel_kernel
def take_rows(x: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    """out = x[rows], for float32. Unlike numpy, it asks for the next rows while it waits."""
    for place in prange(len(rows)):
        later = rows[min(int(np.int64(place)) + ROWS_AHEAD, len(rows) - 1)]
        for column in range(0, x.shape[1], LINE):
            prefetch(zeros(LINE), x, later, column)
            used = x.shape[1] - column
            store(load(zeros(LINE), x, rows[place], column, used), out, place, column, used)


@parallel_kernel
def take_items(items: np.ndarray, places: np.ndarray) -> np.ndarray:
    """items[places], likewise."""
    out = np.empty(len(places), items.dtype)
    for item in prange(len(places)):
        later = min(int(np.int64(item)) + ITEMS_AHEAD, len(places) - 1)
        prefetch_item(items, places[np.uint64(later)])
        out[item] = items[np.uint64(places[item])]
    return out
