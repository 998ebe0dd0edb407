"""Choice of a HAG's capacity, its number of shared partial sums (intermediates), by a cost model.

Fewer additions can take more time: each intermediate is a row to write, and enlarges the working
set that is read at random. The constants describe a typical server core and are fixed, so the
choice depends only on the graph and the embedding width, and never on the machine.
"""

from collections.abc import Callable
from typing import Literal

import numpy as np

from ..errors import GraphmillError
from ..graph.hag import Hag
from ..graph.record import Adjacency
from ..graph.view import View
from ..ops.cpu.rows import CSRArrays
from .hag import inline_intermediates, prune, sort_by_level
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
    nonzero_cost, row_cost = unit_costs(wiring.columns, width)
    return nonzero_cost * len(wiring.indices) + row_cost * wiring.rows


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

    `search(edges, limit)` returns a wiring (see hag.py) with the most useful intermediates first.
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
        wiring = inline_intermediates(largest, np.arange(largest.rows - nodes) >= size * visible)
        nonzero_cost, row_cost = unit_costs(wiring.columns, width)
        wiring = prune(wiring, nodes, row_cost / nonzero_cost)
        if traffic(wiring, width) < best_cost:
            best = wiring
            best_cost = traffic(wiring, width)
    return sort_by_level(best, nodes)
