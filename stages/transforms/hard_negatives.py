"""Hard negatives: nodes in a band of each node's personalised PageRank (Ying et al. 2018)."""

import numpy as np
from numba import get_num_threads, prange

from ..graph.view import View
from ..ops.cpu.jit import kernel, parallel_kernel
from ..ops.cpu.paths import Walker, WalkGraph, next_node
from ..ops.cpu.random import below, key_of, mix, uniform
from ..storage.artifact import Arrays

KEPT = 32
RESTART = 0.25
STEPS_PER_RANK = 10


def compute(view: View, ranks: list[int]) -> Arrays:
    """`nodes` (n, 32): draws among the nodes of the same type at those ranks, or −1 without any.

    The ranks are by visits of one walk with restart.
    """
    nodes = np.full((view.edges.node_count, KEPT), -1, np.int32)
    walk = (Walker(view.edges).graph, view.node_types(), ranks[0], ranks[1], key_of(0))
    _draw_all(*walk, nodes, get_num_threads())
    return {"nodes": nodes}


@kernel
def _draw_range(
    graph: WalkGraph,
    types: np.ndarray,
    low: int,
    high: int,
    key: np.uint64,
    nodes: np.ndarray,
    first: int,
    stride: int,
) -> None:
    indptr, indices, cumulative = graph
    steps = STEPS_PER_RANK * high
    visits = np.zeros(len(types), np.int32)
    visited = np.empty(min(steps, len(types)), np.int32)
    for start in range(np.int64(first), len(types), stride):
        walk_key = mix(key, start)
        distinct = 0
        node = start
        for turn in range(steps if indptr[start] < indptr[start + 1] else 0):
            node = next_node(indptr, indices, cumulative, node, walk_key, 2 * turn)
            if node >= 0 and node != start and types[node] == types[start]:
                if visits[node] == 0:
                    visited[distinct] = node
                    distinct += 1
                visits[node] += 1
            if node < 0 or uniform(walk_key, 2 * turn + 1) < RESTART:
                node = start
        met = visited[:distinct]
        ranked = met[np.argsort(-visits[met], kind="mergesort")[:high]]
        band = ranked[(low - 1) * len(ranked) // high :]
        for place in range(KEPT if len(band) else 0):
            nodes[start, place] = band[below(walk_key, 2 * steps + place, len(band))]
        visits[met] = 0


@parallel_kernel
def _draw_all(
    graph: WalkGraph,
    types: np.ndarray,
    low: int,
    high: int,
    key: np.uint64,
    nodes: np.ndarray,
    threads: int,
) -> None:
    for thread in prange(threads):
        _draw_range(graph, types, low, high, key, nodes, thread, threads)
