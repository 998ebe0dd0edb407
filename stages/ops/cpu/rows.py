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
    indptr: np.ndarray, indices: np.ndarray, n_columns: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    # A counting sort. Counts are shifted by two, so that the fill leaves the final offsets.
    offsets = np.zeros(n_columns + 2, np.int64)
    for column in indices:
        offsets[column + 2] += 1
    for column in range(n_columns):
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
def expand_mask(indptr: np.ndarray, indices: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Expand an (n,) boolean mask of nodes by one hop, to include their neighbours."""
    expanded_mask = mask.copy()
    for row in np.flatnonzero(mask):
        for column in indices[indptr[row] : indptr[row + 1]]:
            expanded_mask[np.uint32(column)] = True
    return expanded_mask


@parallel_kernel
def take_rows(x: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    """Set out = x[rows] for float32 x, prefetching the next rows, which numpy does not."""
    for position in prange(len(rows)):
        ahead = rows[min(int(np.int64(position)) + ROWS_AHEAD, len(rows) - 1)]
        for column in range(0, x.shape[1], CACHE_LINE):
            prefetch(zeros(CACHE_LINE), x, ahead, column)
            n_used = x.shape[1] - column
            line = load(zeros(CACHE_LINE), x, rows[position], column, n_used)
            store(line, out, position, column, n_used)


@parallel_kernel
def take_items(items: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Return items[positions] for a one-dimensional array, prefetching the next items."""
    out = np.empty(len(positions), items.dtype)
    for item in prange(len(positions)):
        ahead = min(int(np.int64(item)) + ITEMS_AHEAD, len(positions) - 1)
        prefetch_item(items, positions[np.uint64(ahead)])
        out[item] = items[np.uint64(positions[item])]
    return out


@kernel
def shared_columns(
    indptr: np.ndarray, indices: np.ndarray, pairs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Intersect (k, 2) pairs of CSR rows with sorted columns. Returns a k-row CSR of the results.

    Each column of the shorter row is found in the longer by binary search, so hubs cost little.
    """
    n_columns = 0
    for u, v in pairs:
        n_columns += min(indptr[u + 1] - indptr[u], indptr[v + 1] - indptr[v])
    columns = np.empty(n_columns, np.int32)
    starts = np.zeros(len(pairs) + 1, np.int64)
    n_shared = 0
    for pair, (u, v) in enumerate(pairs):
        if indptr[u + 1] - indptr[u] > indptr[v + 1] - indptr[v]:
            u, v = v, u
        longer_row = indices[indptr[v] : indptr[v + 1]]
        for column in indices[indptr[u] : indptr[u + 1]]:
            position = np.searchsorted(longer_row, column)
            if position < len(longer_row) and longer_row[position] == column:
                columns[n_shared] = column
                n_shared += 1
        starts[pair + 1] = n_shared
    return starts, columns[:n_shared]


@inlined
def top_k(nodes: np.ndarray, scores: np.ndarray, top_nodes: np.ndarray) -> None:
    """Fill `top_nodes`, initially all −1, in descending order of score. Ties keep their order."""
    for node in nodes:
        rank = len(top_nodes)
        while rank > 0 and (top_nodes[rank - 1] < 0 or scores[top_nodes[rank - 1]] < scores[node]):
            rank -= 1
            if rank + 1 < len(top_nodes):
                top_nodes[rank + 1] = top_nodes[rank]
        if rank < len(top_nodes):
            top_nodes[rank] = node
