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
SAMPLE_SIZE = 64
# The best merges come first, so the search stops early if PROBE_CAPACITY saves less than
# MIN_PROBE_SAVING of the additions.
PROBE_CAPACITY = 1 / 4
MIN_PROBE_SAVING = 0.15
# Costs, in units of reading one cache line from the core's own cache.
NONZERO_COST = 1.0  # a non-zero's index and value, and the loop overhead
ROW_COST = 12.0  # starting and ending a row
WRITE_COST = 4.0  # writing a cache line
# (cache size in bytes, extra cost of a read for the fraction of the rows that does not fit in it)
CACHES = ((2**20, 1.0), (2**25, 4.0))


def unit_costs(n_rows: int, width: int) -> tuple[float, float]:
    """Return the cost per non-zero and per row, for random reads of a (n_rows, width) matrix."""
    n_lines = -(-width // 16)
    line_cost = 1 + sum(extra * max(0, 1 - size / (4 * width * n_rows)) for size, extra in CACHES)
    return NONZERO_COST + n_lines * line_cost, ROW_COST + n_lines * line_cost * WRITE_COST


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
    sample = edges.indices[np.linspace(0, len(edges.indices) - 1, SAMPLE_SIZE).astype(int)]
    common = (matrix[:, sample].T.tocsr() @ matrix).tocoo()
    nonzero_cost, row_cost = unit_costs(edges.n_nodes, width)
    sources = sample[common.row]
    savings = common.data - row_cost / nonzero_cost - 2
    overlaps = 2 * savings / (out_degrees[sources] + out_degrees[common.col])
    best_overlaps = np.zeros(len(sample))
    np.maximum.at(best_overlaps, common.row, overlaps * (sources != common.col))
    return float(best_overlaps.mean())


def build_hag(
    view: View, search: Callable[[CSRArrays, Limit], CSRArrays], capacity: Capacity, width: int
) -> Hag:
    """Build a view's HAG with up to `capacity` intermediates per node, or the best for `auto`.

    `search(edges, limit)` returns a wiring with the most useful intermediates first.
    """
    edges = view.edges
    n_visible = int(view.visible.sum())
    if edges.weights is not None:
        raise GraphmillError("The sampler `hag` needs unweighted edges, but these have weights.")
    n_nodes = edges.n_nodes
    flat = CSRArrays(edges.indptr, edges.indices, edges.n_nodes)
    if capacity != "auto":
        return sort_by_level(
            prune(search(flat, Limit(int(capacity * n_visible))), n_nodes), n_nodes
        )

    if neighbour_overlap(edges, width) < MIN_OVERLAP:
        return Hag(edges.indptr, edges.indices, np.array([0, n_nodes]))
    limit = Limit(
        int(CAPACITIES[-1] * n_visible), int(PROBE_CAPACITY * n_visible), MIN_PROBE_SAVING
    )
    full_wiring = search(flat, limit)
    best_wiring = flat
    best_cost = traffic(flat, width) / MIN_SPEEDUP
    for size in CAPACITIES:
        wiring = inline_intermediates(
            full_wiring, np.arange(full_wiring.n_rows - n_nodes) >= size * n_visible
        )
        nonzero_cost, row_cost = unit_costs(wiring.n_columns, width)
        wiring = prune(wiring, n_nodes, row_cost / nonzero_cost)
        if traffic(wiring, width) < best_cost:
            best_wiring = wiring
            best_cost = traffic(wiring, width)
    return sort_by_level(best_wiring, n_nodes)


def additions(indptr: np.ndarray) -> int:
    """Count the vector additions needed to sum every row."""
    return int(np.maximum(np.diff(indptr) - 1, 0).sum())


def inline_intermediates(wiring: CSRArrays, is_dropped: np.ndarray) -> CSRArrays:
    """Remove the intermediates in a (k,) mask, substituting their terms wherever they are read."""
    indptr, indices = _inline(wiring.indptr, wiring.indices, is_dropped)
    return CSRArrays(indptr, indices, len(indptr) - 1)


def prune(wiring: CSRArrays, n_nodes: int, row_cost: float | None = None) -> CSRArrays:
    """Inline the intermediates that are read at most once.

    With `row_cost`, in non-zeros, also inline those that save no more non-zeros than a row costs.
    """
    wiring = inline_intermediates(wiring, _use_counts(wiring, n_nodes) <= 1)
    if row_cost is None:
        return wiring
    is_dropped = _unprofitable_mask(
        wiring.indptr, wiring.indices, _use_counts(wiring, n_nodes), row_cost
    )
    return inline_intermediates(wiring, is_dropped)


def sort_by_level(wiring: CSRArrays, n_nodes: int) -> Hag:
    """Sort the intermediates by level, and within a level by the first node that needs them.

    Consecutive nodes then read nearby intermediates, which improves cache locality.
    """
    k = wiring.n_rows - n_nodes
    depths, first_use = _levels_and_first_uses(wiring.indptr, wiring.indices, n_nodes)
    order = np.lexsort((first_use, depths))
    new_ids = np.arange(n_nodes + k, dtype=np.int32)
    new_ids[n_nodes + order] = n_nodes + np.arange(k)
    indptr, nonzeros = select_rows(wiring.indptr, np.r_[order, k : k + n_nodes])
    # Transposing twice sorts each row.
    transpose, _ = CSRArrays(
        indptr, new_ids[wiring.indices[nonzeros]], wiring.n_columns
    ).transposed()
    sorted_wiring, _ = transpose.transposed()
    return Hag(indptr, sorted_wiring.indices, np.r_[0, np.cumsum(np.bincount(depths)), k + n_nodes])


def _use_counts(wiring: CSRArrays, n_nodes: int) -> np.ndarray:
    """Count the rows that read each intermediate: (k,)."""
    return np.bincount(wiring.indices, minlength=wiring.n_columns)[n_nodes:]


@kernel
def _inline(
    indptr: np.ndarray, indices: np.ndarray, is_dropped: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    n_rows = len(indptr) - 1
    k = len(is_dropped)
    n_nodes = n_rows - k
    sizes = np.zeros(n_rows, np.int64)
    new_ids = np.zeros(k, np.int32)
    offsets = np.zeros(n_rows + 1, np.int64)
    n_new_rows = 0
    for row in range(n_rows):
        for index in indices[indptr[row] : indptr[row + 1]]:
            sizes[row] += (
                sizes[index - n_nodes] if index >= n_nodes and is_dropped[index - n_nodes] else 1
            )
        if row >= k or not is_dropped[row]:
            if row < k:
                new_ids[row] = n_nodes + n_new_rows
            offsets[n_new_rows + 1] = offsets[n_new_rows] + sizes[row]
            n_new_rows += 1
    new_indices = np.empty(offsets[n_new_rows], np.int32)
    position = 0
    stack = np.empty(k + 1, np.int64)
    for row in range(n_rows):
        stack[0] = row
        height = int(row >= k or not is_dropped[row])
        while height:
            height -= 1
            for index in indices[indptr[stack[height]] : indptr[stack[height] + 1]]:
                if index >= n_nodes and is_dropped[index - n_nodes]:
                    stack[height] = index - n_nodes
                    height += 1
                else:
                    new_indices[position] = index if index < n_nodes else new_ids[index - n_nodes]
                    position += 1
    return offsets[: n_new_rows + 1], new_indices


@kernel
def _unprofitable_mask(
    indptr: np.ndarray, indices: np.ndarray, uses: np.ndarray, row_cost: float
) -> np.ndarray:
    n_nodes = len(indptr) - 1 - len(uses)
    is_dropped = np.zeros(len(uses), np.bool_)
    # Go from the last to the first, because inlining an intermediate adds uses to its terms.
    for row in range(len(uses) - 1, -1, -1):
        size = indptr[row + 1] - indptr[row]
        is_dropped[row] = size * uses[row] <= size + uses[row] + row_cost
        for index in indices[indptr[row] : indptr[row + 1]]:
            if is_dropped[row] and index >= n_nodes:
                uses[index - n_nodes] += uses[row] - 1
    return is_dropped


@kernel
def _levels_and_first_uses(
    indptr: np.ndarray, indices: np.ndarray, n_nodes: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return each intermediate's level, and the row of the first node that needs it."""
    n_rows = len(indptr) - 1
    depths = np.zeros(n_rows, np.int64)
    first_use = np.arange(n_rows)
    for row in range(n_rows - n_nodes):
        first_use[row] = n_rows
        for index in indices[indptr[row] : indptr[row + 1]]:
            if index >= n_nodes:
                depths[row] = max(depths[row], depths[index - n_nodes] + 1)
    for row in range(n_rows - 1, -1, -1):
        for index in indices[indptr[row] : indptr[row + 1]]:
            if index >= n_nodes:
                first_use[index - n_nodes] = min(first_use[index - n_nodes], first_use[row])
    return depths[: n_rows - n_nodes], first_use[: n_rows - n_nodes]
