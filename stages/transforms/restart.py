"""HetGNN's neighbourhoods: walks with restart, under a quota for each type (Zhang et al. 2019)."""

import numpy as np
from numba import get_num_threads, prange

from ..errors import GraphmillError
from ..graph.view import View
from ..ops.cpu.jit import kernel, parallel_kernel
from ..ops.cpu.paths import Walker, WalkGraph, next_node
from ..ops.cpu.random import key_of, mix, uniform
from ..ops.cpu.ranking import keep_best
from ..storage.artifact import Arrays

# Steps for each visit wanted, after which a walk gives up on the types that it cannot reach.
PATIENCE = 10


def per_type(counts: list[int], types: int) -> np.ndarray:
    """A count for each node type. The last of `counts` serves all further types."""
    if len(counts) > types:
        raise GraphmillError(f"`neighbours` has {len(counts)} entries, for {types} node types.")
    return np.array(counts + counts[-1:] * (types - len(counts)))


def compute(view: View, neighbours: list[int], visits: int, restart: float) -> Arrays:
    """A CSR whose row v holds, type after type, the nodes most visited from v, other than v.

    Type t has a share of the `visits` in proportion to neighbours[t]. Once that is spent the walk
    passes through its nodes without counting them, so common types cannot crowd out rare ones.
    """
    types = view.node_types()
    sizes = per_type(neighbours, types.max() + 1)
    quotas = np.maximum(sizes, -(-visits * sizes // sizes.sum()))
    best = np.full((len(types), sizes.sum()), -1, np.int32)
    walk = (Walker(view.edges).graph, types, quotas, np.r_[0, np.cumsum(sizes)], restart)
    _visit_all(*walk, key_of(0), best, get_num_threads())
    return {"indptr": np.r_[0, np.cumsum((best >= 0).sum(axis=1))], "indices": best[best >= 0]}


@kernel
def _visit_range(
    graph: WalkGraph,
    types: np.ndarray,
    quotas: np.ndarray,
    bounds: np.ndarray,
    restart: float,
    key: np.uint64,
    best: np.ndarray,
    first: int,
    last: int,
) -> None:
    indptr, indices, cumulative = graph
    visits = np.zeros(len(types), np.int32)
    visited = np.empty(quotas.sum(), np.int32)
    for start in range(first, last):
        walk_key = mix(key, start)
        left = quotas.copy()
        wanted = len(visited)
        distinct = 0
        node = start
        for turn in range(PATIENCE * wanted):
            node = next_node(indptr, indices, cumulative, node, walk_key, 2 * turn)
            if node >= 0 and node != start and left[types[node]] > 0:
                left[types[node]] -= 1
                wanted -= 1
                if visits[node] == 0:
                    visited[distinct] = node
                    distinct += 1
                visits[node] += 1
            if wanted == 0 or (node < 0 and turn == 0):
                break
            if node < 0 or uniform(walk_key, 2 * turn + 1) < restart:
                node = start
        met = visited[:distinct]
        for node_type in range(len(quotas)):
            keep_best(
                met[types[met] == node_type],
                visits,
                best[start, bounds[node_type] : bounds[node_type + 1]],
            )
        visits[met] = 0


@parallel_kernel
def _visit_all(
    graph: WalkGraph,
    types: np.ndarray,
    quotas: np.ndarray,
    bounds: np.ndarray,
    restart: float,
    key: np.uint64,
    best: np.ndarray,
    threads: int,
) -> None:
    for thread in prange(threads):
        first = len(best) * thread // threads
        last = len(best) * (thread + 1) // threads
        _visit_range(graph, types, quotas, bounds, restart, key, best, first, last)
