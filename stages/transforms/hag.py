"""Rewrites of a hierarchically aggregated computation graph, or HAG (Jia et al. 2020).

A HAG computes neighbour sums through shared partial sums, called intermediates. Its `wiring`, for
n nodes and k intermediates, is a (k + n, n + k) CSR. Row j < k lists the terms of intermediate j,
and row k + v those of node v. Column i < n is node i, and column n + j is intermediate j, which
only later rows may read.
"""

import numpy as np

from ..graph.hag import Hag
from ..ops.cpu.jit import kernel
from ..ops.cpu.rows import CSRArrays, select_rows


def additions(indptr: np.ndarray) -> int:
    """Count the vector additions needed to sum every row."""
    return int(np.maximum(np.diff(indptr) - 1, 0).sum())


def inline_intermediates(wiring: CSRArrays, dropped: np.ndarray) -> CSRArrays:
    """Remove the intermediates in a (k,) mask, substituting their terms wherever they are read."""
    indptr, indices = _inline(wiring.indptr, wiring.indices, dropped)
    return CSRArrays(indptr, indices, len(indptr) - 1)


def prune(wiring: CSRArrays, nodes: int, row_cost: float | None = None) -> CSRArrays:
    """Inline the intermediates that are read at most once.

    With `row_cost`, in non-zeros, also inline those that save no more non-zeros than a row costs.
    """
    wiring = inline_intermediates(wiring, _use_counts(wiring, nodes) <= 1)
    if row_cost is None:
        return wiring
    dropped = _unprofitable(wiring.indptr, wiring.indices, _use_counts(wiring, nodes), row_cost)
    return inline_intermediates(wiring, dropped)


def sort_by_level(wiring: CSRArrays, nodes: int) -> Hag:
    """Sort the intermediates by level, and within a level by the first node that needs them.

    Consecutive nodes then read nearby intermediates, which improves cache locality.
    """
    count = wiring.rows - nodes
    depths, first_needed = _levels_and_first_uses(wiring.indptr, wiring.indices, nodes)
    order = np.lexsort((first_needed, depths))
    new_ids = np.arange(nodes + count, dtype=np.int32)
    new_ids[nodes + order] = nodes + np.arange(count)
    indptr, nonzeros = select_rows(wiring.indptr, np.r_[order, count : count + nodes])
    # Transposing twice sorts each row.
    transpose, _ = CSRArrays(indptr, new_ids[wiring.indices[nonzeros]], wiring.columns).transposed()
    ascending, _ = transpose.transposed()
    return Hag(indptr, ascending.indices, np.r_[0, np.cumsum(np.bincount(depths)), count + nodes])


def _use_counts(wiring: CSRArrays, nodes: int) -> np.ndarray:
    """Count the rows that read each intermediate: (k,)."""
    return np.bincount(wiring.indices, minlength=wiring.columns)[nodes:]


@kernel
def _inline(
    indptr: np.ndarray, indices: np.ndarray, dropped: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    rows = len(indptr) - 1
    count = len(dropped)
    nodes = rows - count
    sizes = np.zeros(rows, np.int64)
    new_ids = np.zeros(count, np.int32)
    offsets = np.zeros(rows + 1, np.int64)
    new_rows = 0
    for row in range(rows):
        for index in indices[indptr[row] : indptr[row + 1]]:
            sizes[row] += sizes[index - nodes] if index >= nodes and dropped[index - nodes] else 1
        if row >= count or not dropped[row]:
            if row < count:
                new_ids[row] = nodes + new_rows
            offsets[new_rows + 1] = offsets[new_rows] + sizes[row]
            new_rows += 1
    new_indices = np.empty(offsets[new_rows], np.int32)
    position = 0
    stack = np.empty(count + 1, np.int64)
    for row in range(rows):
        stack[0] = row
        height = int(row >= count or not dropped[row])
        while height:
            height -= 1
            for index in indices[indptr[stack[height]] : indptr[stack[height] + 1]]:
                if index >= nodes and dropped[index - nodes]:
                    stack[height] = index - nodes
                    height += 1
                else:
                    new_indices[position] = index if index < nodes else new_ids[index - nodes]
                    position += 1
    return offsets[: new_rows + 1], new_indices


@kernel
def _unprofitable(
    indptr: np.ndarray, indices: np.ndarray, uses: np.ndarray, row_cost: float
) -> np.ndarray:
    nodes = len(indptr) - 1 - len(uses)
    dropped = np.zeros(len(uses), np.bool_)
    # Go from the last to the first, because inlining an intermediate adds uses to its terms.
    for row in range(len(uses) - 1, -1, -1):
        size = indptr[row + 1] - indptr[row]
        dropped[row] = size * uses[row] <= size + uses[row] + row_cost
        for index in indices[indptr[row] : indptr[row + 1]]:
            if dropped[row] and index >= nodes:
                uses[index - nodes] += uses[row] - 1
    return dropped


@kernel
def _levels_and_first_uses(
    indptr: np.ndarray, indices: np.ndarray, nodes: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return each intermediate's level, and the row of the first node that needs it."""
    rows = len(indptr) - 1
    depths = np.zeros(rows, np.int64)
    first_needed = np.arange(rows)
    for row in range(rows - nodes):
        first_needed[row] = rows
        for index in indices[indptr[row] : indptr[row + 1]]:
            if index >= nodes:
                depths[row] = max(depths[row], depths[index - nodes] + 1)
    for row in range(rows - 1, -1, -1):
        for index in indices[indptr[row] : indptr[row + 1]]:
            if index >= nodes:
                first_needed[index - nodes] = min(first_needed[index - nodes], first_needed[row])
    return depths[: rows - nodes], first_needed[: rows - nodes]
