"""Construction of a hierarchically aggregated computation graph, or HAG (Jia et al. 2020).

A HAG computes neighbour sums through shared partial sums, called intermediates. Its `wiring`, for
n nodes and k intermediates, is a (k + n, n + k) CSR. Row j < k lists the terms of intermediate j,
and row k + v those of node v. Column i < n is node i, and column n + j is intermediate j, which
only later rows may read.

A cost model chooses the capacity k, as fewer additions can take more time: each intermediate is a
row to write, and enlarges the working set that is read at random. The constants describe a typical
server core and are fixed, so the choice depends on the graph and the width, never on the machine.
"""

from collections.abc import Callable
from typing import Literal

import numpy as np

from ..errors import GraphmillError
from ..graph.hag import Hag
from ..graph.record import Adjacency
from ..graph.view import View
from ..ops.cpu.jit import kernel
from ..ops.cpu.rows import CSRArrays, select_rows
from .pair_search import Limit

Capacity = float | Literal["auto"]

CAPACITIES = (1 / 16, 1 / 4, 1 / 2, 1, 2, 4)  # the capacities that `auto` compares
# The predicted speed-up that a HAG needs. Its kernel has slightly more overhead per address, and an
# error in the cost model must not turn the gain into a loss.
MIN_SPEEDUP = 1.4
# There is no search below this `neighbour_overlap`. Among 14 real graphs, those that reached the
# speed-up had at least 0.54, and the others at most 0.40.
MIN_OVERLAP = 0.45
SAMPLED_SOURCES = 64
# The best merges come first, so the search stops early if the capacity TRIAL saves less than
# TRIAL_SAVING of the additions.
TRIAL = 1 / 4
TRIAL_SAVING = 0.15
# Costs, in units of reading one cache line from the core's own cache.
NONZERO_COST = 1.0  # a non-zero's index and value, and the loop overhead
ROW_COST = 12.0  # starting and ending a row
WRITE_COST = 4.0  # writing a cache line
# (cache size in bytes, extra cost of a read for the fraction of the rows that does not fit in it)
CACHES = ((2**20, 1.0), (2**25, 4.0))


def unit_costs(rows: int, width: int) -> tuple[float, float]:
    """Return the cost per non-zero and per row, for random reads of a (rows, width) matrix."""
    lines = -(-width // 16)
    line = 1 + sum(extra * max(0, 1 - size / (4 * width * rows)) for size, extra in CACHES)
    return NONZERO_COST + lines * line, ROW_COST + lines * line * WRITE_COST


def traffic(wiring: CSRArrays, width: int) -> float:
    """Return the modelled cost of one pass, which is the same forward and backward."""
    nonzero_cost, row_cost = unit_costs(wiring.n_columns, width)
    return nonzero_cost * len(wiring.indices) + row_cost * wiring.n_rows


def neighbour_overlap(edges: Adjacency, width: int) -> float:
    """Estimate the mean Dice overlap between the out-neighbours of a source and its best partner.

    It samples the sources of evenly spaced edges, and subtracts the cost of an intermediate.
    """
    if not len(edges.indices):
        return 0.0
    matrix = edges.to_scipy()
    out_degrees = np.bincount(edges.indices)
    sampled = edges.indices[np.linspace(0, len(edges.indices) - 1, SAMPLED_SOURCES).astype(int)]
    common = (matrix[:, sampled].T.tocsr() @ matrix).tocoo()
    nonzero_cost, row_cost = unit_costs(edges.node_count, width)
    sources = sampled[common.row]
    saved = common.data - row_cost / nonzero_cost - 2
    overlaps = 2 * saved / (out_degrees[sources] + out_degrees[common.col])
    best = np.zeros(len(sampled))
    np.maximum.at(best, common.row, overlaps * (sources != common.col))
    return float(best.mean())


def build_hag(
    view: View, search: Callable[[CSRArrays, Limit], CSRArrays], capacity: Capacity, width: int
) -> Hag:
    """Build a view's HAG with up to `capacity` intermediates per node, or the best for `auto`.

    `search(edges, limit)` returns a wiring with the most useful intermediates first.
    """
    edges = view.edges
    visible = int(view.visible.sum())
    if edges.weights is not None:
        raise GraphmillError("The sampler `hag` needs unweighted edges, but these have weights.")
    nodes = edges.node_count
    plain = CSRArrays(edges.indptr, edges.indices, edges.node_count)
    if capacity != "auto":
        return sort_by_level(prune(search(plain, Limit(int(capacity * visible))), nodes), nodes)

    if neighbour_overlap(edges, width) < MIN_OVERLAP:
        return Hag(edges.indptr, edges.indices, np.array([0, nodes]))
    limit = Limit(int(CAPACITIES[-1] * visible), int(TRIAL * visible), TRIAL_SAVING)
    largest = search(plain, limit)
    best = plain
    best_cost = traffic(plain, width) / MIN_SPEEDUP
    for size in CAPACITIES:
        wiring = inline_intermediates(largest, np.arange(largest.n_rows - nodes) >= size * visible)
        nonzero_cost, row_cost = unit_costs(wiring.n_columns, width)
        wiring = prune(wiring, nodes, row_cost / nonzero_cost)
        if traffic(wiring, width) < best_cost:
            best = wiring
            best_cost = traffic(wiring, width)
    return sort_by_level(best, nodes)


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
    dropped = _unprofitable_mask(
        wiring.indptr, wiring.indices, _use_counts(wiring, nodes), row_cost
    )
    return inline_intermediates(wiring, dropped)


def sort_by_level(wiring: CSRArrays, nodes: int) -> Hag:
    """Sort the intermediates by level, and within a level by the first node that needs them.

    Consecutive nodes then read nearby intermediates, which improves cache locality.
    """
    count = wiring.n_rows - nodes
    depths, first_needed = _levels_and_first_uses(wiring.indptr, wiring.indices, nodes)
    order = np.lexsort((first_needed, depths))
    new_ids = np.arange(nodes + count, dtype=np.int32)
    new_ids[nodes + order] = nodes + np.arange(count)
    indptr, nonzeros = select_rows(wiring.indptr, np.r_[order, count : count + nodes])
    # Transposing twice sorts each row.
    transpose, _ = CSRArrays(
        indptr, new_ids[wiring.indices[nonzeros]], wiring.n_columns
    ).transposed()
    ascending, _ = transpose.transposed()
    return Hag(indptr, ascending.indices, np.r_[0, np.cumsum(np.bincount(depths)), count + nodes])


def _use_counts(wiring: CSRArrays, nodes: int) -> np.ndarray:
    """Count the rows that read each intermediate: (k,)."""
    return np.bincount(wiring.indices, minlength=wiring.n_columns)[nodes:]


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
def _unprofitable_mask(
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
