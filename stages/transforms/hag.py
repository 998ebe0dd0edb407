"""The hierarchically aggregated computation graph (HAG) of Jia et al. 2020, and its rewrites.

A **wiring** for n nodes by way of k intermediates is a `CSRArrays` of k + n rows and n + k columns.
Row j < k lists what intermediate j adds up, and row k + v what node v does. Column i < n is node i,
and n + j is intermediate j, which only later rows read.
"""

import numpy as np

from ..graph.hag import Hag
from ..ops.cpu.jit import kernel
from ..ops.cpu.rows import CSRArrays, select_rows


def additions(indptr: np.ndarray) -> int:
    """The additions of vectors that summing every row takes."""
    return int(np.maximum(np.diff(indptr) - 1, 0).sum())


def without(wiring: CSRArrays, dropped: np.ndarray) -> CSRArrays:
    """The wiring in which each intermediate of a (k,) mask is written out wherever it is read."""
    indptr, indices = _write_out(wiring.indptr, wiring.indices, dropped)
    return CSRArrays(indptr, indices, len(indptr) - 1)


def folded(wiring: CSRArrays, nodes: int, row_cost: float | None = None) -> CSRArrays:
    """Fold the intermediates that are read once into wider ones.

    With `row_cost`, in entries, then fold those too that save no more entries than a row costs.
    """
    wiring = without(wiring, _uses(wiring, nodes) <= 1)
    if row_cost is None:
        return wiring
    return without(
        wiring, _unprofitable(wiring.indptr, wiring.indices, _uses(wiring, nodes), row_cost)
    )


def levelled(wiring: CSRArrays, nodes: int) -> Hag:
    """Sort the intermediates by level, and within one by the first node that needs them.

    Neighbouring nodes then read neighbouring intermediates, which suits the cache.
    """
    count = wiring.rows - nodes
    depths, first_needed = _places(wiring.indptr, wiring.indices, nodes)
    order = np.lexsort((first_needed, depths))
    renamed = np.arange(nodes + count, dtype=np.int32)
    renamed[nodes + order] = nodes + np.arange(count)
    indptr, entries = select_rows(wiring.indptr, np.r_[order, count : count + nodes])
    # Transposing twice sorts each row.
    transpose, _ = CSRArrays(indptr, renamed[wiring.indices[entries]], wiring.columns).transposed()
    ascending, _ = transpose.transposed()
    return Hag(indptr, ascending.indices, np.r_[0, np.cumsum(np.bincount(depths)), count + nodes])


def _uses(wiring: CSRArrays, nodes: int) -> np.ndarray:
    """(k,): how many rows read each intermediate."""
    return np.bincount(wiring.indices, minlength=wiring.columns)[nodes:]


@kernel
def _write_out(
    indptr: np.ndarray, indices: np.ndarray, dropped: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    rows = len(indptr) - 1
    count = len(dropped)
    nodes = rows - count
    sizes = np.zeros(rows, np.int64)
    renamed = np.zeros(count, np.int32)
    offsets = np.zeros(rows + 1, np.int64)
    kept = 0
    for row in range(rows):
        for index in indices[indptr[row] : indptr[row + 1]]:
            sizes[row] += sizes[index - nodes] if index >= nodes and dropped[index - nodes] else 1
        if row >= count or not dropped[row]:
            if row < count:
                renamed[row] = nodes + kept
            offsets[kept + 1] = offsets[kept] + sizes[row]
            kept += 1
    written = np.empty(offsets[kept], np.int32)
    place = 0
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
                    written[place] = index if index < nodes else renamed[index - nodes]
                    place += 1
    return offsets[: kept + 1], written


@kernel
def _unprofitable(
    indptr: np.ndarray, indices: np.ndarray, uses: np.ndarray, row_cost: float
) -> np.ndarray:
    nodes = len(indptr) - 1 - len(uses)
    dropped = np.zeros(len(uses), np.bool_)
    # From the top, because what a folded intermediate read is then read more often.
    for row in range(len(uses) - 1, -1, -1):
        size = indptr[row + 1] - indptr[row]
        dropped[row] = size * uses[row] <= size + uses[row] + row_cost
        for index in indices[indptr[row] : indptr[row + 1]]:
            if dropped[row] and index >= nodes:
                uses[index - nodes] += uses[row] - 1
    return dropped


@kernel
def _places(indptr: np.ndarray, indices: np.ndarray, nodes: int) -> tuple[np.ndarray, np.ndarray]:
    """Each intermediate's level, and the first node's row that needs it."""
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
