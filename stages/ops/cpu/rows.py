"""Row operations on CSR structures and dense matrices, in numpy arrays."""

from typing import NamedTuple

import numpy as np
from numba import prange

from .jit import inlined, kernel, parallel_kernel
from .vector import CACHE_LINE, load, prefetch, prefetch_item, store, zeros

# Prefetch distances.
ROWS_AHEAD = 12
ITEMS_AHEAD = 96


class CSRArrays(NamedTuple):
    """A CSR sparsity pattern in numpy: `indptr` (rows + 1,) int64 and `indices` (nnz,) int32."""

    indptr: np.ndarray
    indices: np.ndarray
    n_columns: int

    @property
    def n_rows(self) -> int:
        return len(self.indptr) - 1

    def transposed(self) -> tuple["CSRArrays", np.ndarray]:
        """Return the transpose, with sorted rows, and the original index of each non-zero."""
        indptr, indices, order = _transpose(self.indptr, self.indices, self.n_columns)
        return CSRArrays(indptr, indices, self.n_rows), order


@kernel
def _transpose(
    indptr: np.ndarray, indices: np.ndarray, columns: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    # A counting sort. Counts are shifted by two, so that the fill leaves the final offsets.
    offsets = np.zeros(columns + 2, np.int64)
    for column in indices:
        offsets[column + 2] += 1
    for column in range(columns):
        offsets[column + 2] += offsets[column + 1]
    rows = np.empty(len(indices), np.int32)
    order = np.empty(len(indices), np.int64)
    for row in range(len(indptr) - 1):
        for nonzero in range(indptr[row], indptr[row + 1]):
            position = offsets[indices[nonzero] + 1]
            offsets[indices[nonzero] + 1] = position + 1
            rows[position] = row
            order[position] = nonzero
    return offsets[:-1], rows, order


def select_rows(indptr: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the `indptr` of the selected `rows`, and the original index of each non-zero."""
    return _select_rows(indptr, rows.astype(np.int32, copy=False))


@kernel
def _select_rows(indptr: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    offsets = np.zeros(len(rows) + 1, np.int64)
    for position, row in enumerate(rows):
        offsets[position + 1] = offsets[position] + indptr[row + 1] - indptr[row]
    nonzeros = np.empty(offsets[-1], np.int64)
    for position, row in enumerate(rows):
        row_nonzeros = nonzeros[offsets[position] : offsets[position + 1]]
        for step in range(len(row_nonzeros)):
            row_nonzeros[step] = indptr[row] + step
    return offsets, nonzeros


@kernel
def expand_mask(indptr: np.ndarray, indices: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Expand an (n,) boolean mask of nodes by one hop, to include their neighbours."""
    expanded = rows.copy()
    for row in np.flatnonzero(rows):
        for column in indices[indptr[row] : indptr[row + 1]]:
            expanded[np.uint32(column)] = True
    return expanded


@parallel_kernel
def take_rows(x: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    """Set out = x[rows] for float32 x, prefetching the next rows, which numpy does not."""
    for position in prange(len(rows)):
        later = rows[min(int(np.int64(position)) + ROWS_AHEAD, len(rows) - 1)]
        for column in range(0, x.shape[1], CACHE_LINE):
            prefetch(zeros(CACHE_LINE), x, later, column)
            used = x.shape[1] - column
            line = load(zeros(CACHE_LINE), x, rows[position], column, used)
            store(line, out, position, column, used)


@parallel_kernel
def take_items(items: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Return items[positions] for a one-dimensional array, prefetching the next items."""
    out = np.empty(len(positions), items.dtype)
    for item in prange(len(positions)):
        later = min(int(np.int64(item)) + ITEMS_AHEAD, len(positions) - 1)
        prefetch_item(items, positions[np.uint64(later)])
        out[item] = items[np.uint64(positions[item])]
    return out


@kernel
def shared_columns(
    indptr: np.ndarray, indices: np.ndarray, pairs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Intersect (k, 2) pairs of CSR rows with sorted columns. Returns a k-row CSR of the results.

    Each column of the shorter row is found in the longer by binary search, so hubs cost little.
    """
    lengths = indptr[1:] - indptr[:-1]
    shared = np.empty(np.minimum(lengths[pairs[:, 0]], lengths[pairs[:, 1]]).sum(), np.int32)
    starts = np.zeros(len(pairs) + 1, np.int64)
    count = 0
    for pair, (u, v) in enumerate(pairs):
        if lengths[u] > lengths[v]:
            u, v = v, u
        longer = indices[indptr[v] : indptr[v + 1]]
        for column in indices[indptr[u] : indptr[u + 1]]:
            position = np.searchsorted(longer, column)
            if position < len(longer) and longer[position] == column:
                shared[count] = column
                count += 1
        starts[pair + 1] = count
    return starts, shared[:count]


@inlined
def top_k(nodes: np.ndarray, scores: np.ndarray, best: np.ndarray) -> None:
    """Fill `best`, initially all −1, with the top nodes by score. Ties go to the earlier node."""
    for node in nodes:
        rank = len(best)
        while rank > 0 and (best[rank - 1] < 0 or scores[best[rank - 1]] < scores[node]):
            rank -= 1
            if rank + 1 < len(best):
                best[rank + 1] = best[rank]
        if rank < len(best):
            best[rank] = node
