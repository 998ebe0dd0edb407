"""How large a HAG to keep: as many intermediates as asked, or as many as pay in memory traffic.

Fewer additions can take more time. Each intermediate is a row to write, and makes the rows that
are read at random outgrow the cache sooner. The constants describe a typical server core and are
fixed, so the choice depends on the graph and the width alone, and never on the machine.
"""

from collections.abc import Callable
from typing import Literal

import numpy as np

from ..errors import GraphmillError
from ..graph.hag import Hag
from ..graph.record import Adjacency
from ..graph.view import View
from ..ops.cpu.rows import CSRArrays
from .hag import folded, levelled, without
from .pair_search import Limit

Capacity = float | Literal["auto"]

CAPACITIES = (1 / 16, 1 / 4, 1 / 2, 1, 2, 4)  # the capacities that `auto` compares
# A HAG must promise this speed-up. Its kernel pays a little more for each address, and an error of
# the model must not make it a loss.
MARGIN = 1.4
# Of 14 real graphs, those that reached the margin had a `sharing` from 0.54, and the others up to
# 0.40. Below this there is no search.
LEAST_SHARING = 0.45
SAMPLED_SOURCES = 64
# The best merges come first. Where this capacity saves less than this share of the additions, the
# rest of a long search is taken not to reach the margin.
TRIAL = 1 / 4
TRIAL_SHARE = 0.15
# Costs, in reads of a cache line from the core's own cache.
ENTRY_COST = 1.0  # an entry's index and value, and the loop around them
ROW_COST = 12.0  # starting and ending a row
WRITE_COST = 4.0  # writing a line
# A read costs this much more for the share of the rows that does not fit in a cache of this size.
CACHES = ((2**20, 1.0), (2**25, 4.0))


def costs(rows: int, width: int) -> tuple[float, float]:
    """The costs of an entry and of a row, with `rows` rows of `width` floats read at random."""
    lines = -(-width // 16)
    line = 1 + sum(extra * max(0, 1 - size / (4 * width * rows)) for size, extra in CACHES)
    return ENTRY_COST + lines * line, ROW_COST + lines * line * WRITE_COST


def traffic(wiring: CSRArrays, width: int) -> float:
    """The modelled cost of one pass. The transposed pass has the same wires and as many rows."""
    entry, row = costs(wiring.columns, width)
    return entry * len(wiring.indices) + row * wiring.rows


def sharing(edges: Adjacency, width: int) -> float:
    """The mean share of their readers that a source and its best partner have in common.

    It is estimated on the sources of evenly spaced entries, less what an intermediate would cost.
    """
    if not len(edges.indices):
        return 0.0
    matrix = edges.to_scipy()
    readers = np.bincount(edges.indices)
    sampled = edges.indices[np.linspace(0, len(edges.indices) - 1, SAMPLED_SOURCES).astype(int)]
    common = (matrix[:, sampled].T.tocsr() @ matrix).tocoo()
    entry, row = costs(edges.node_count, width)
    sources = sampled[common.row]
    shares = 2 * (common.data - row / entry - 2) / (readers[sources] + readers[common.col])
    best = np.zeros(len(sampled))
    np.maximum.at(best, common.row, shares * (sources != common.col))
    return float(best.mean())


def sized_hag(
    view: View, search: Callable[[CSRArrays, Limit], CSRArrays], capacity: Capacity, width: int
) -> Hag:
    """The HAG of a view at a capacity.

    `search(edges, limit)` gives a wiring whose most useful intermediates come first.
    """
    edges = view.edges
    visible = int(view.visible.sum())
    if edges.weights is not None:
        raise GraphmillError("A HAG shares unweighted sums, and this graph's edges have weights.")
    nodes = edges.node_count
    plain = CSRArrays(edges.indptr, edges.indices, edges.node_count)
    if capacity != "auto":
        return levelled(folded(search(plain, Limit(int(capacity * visible))), nodes), nodes)

    if sharing(edges, width) < LEAST_SHARING:
        return Hag(edges.indptr, edges.indices, np.array([0, nodes]))
    largest = search(plain, Limit(int(CAPACITIES[-1] * visible), int(TRIAL * visible), TRIAL_SHARE))
    best = plain
    least = traffic(plain, width) / MARGIN
    for tried in CAPACITIES:
        wiring = without(largest, np.arange(largest.rows - nodes) >= tried * visible)
        entry, row = costs(wiring.columns, width)
        wiring = folded(wiring, nodes, row / entry)
        if traffic(wiring, width) < least:
            best = wiring
            least = traffic(wiring, width)
    return levelled(best, nodes)
