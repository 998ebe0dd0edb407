"""Importance neighbourhoods: the nodes that short random walks visit most (Ying et al. 2018)."""

import numpy as np
from numba import get_num_threads, prange

from ..graph.view import View
from ..ops.cpu.jit import kernel, parallel_kernel
from ..ops.cpu.paths import Walker, next_node
from ..ops.cpu.random import key_of, mix
from ..ops.cpu.ranking import keep_best
from ..storage.artifact import Arrays


def compute(view: View, walks: int, length: int, neighbours: int, seed: int = 0) -> Arrays:
    """A CSR whose row v holds the `neighbours` nodes most visited from v, other than v.

    The weights are visit counts, normalised to sum to 1 over the nodes kept. Only nodes of v's own
    type count, so between items and users each two steps lead from an item to an item.
    """
    edges = view.edges
    shape = (edges.node_count, min(neighbours, walks * length, edges.node_count))
    nodes = np.full(shape, -1, np.int32)
    counts = np.zeros(shape, np.float32)
    csr = (*Walker(edges).graph, view.node_types())
    _most_visited(*csr, walks, length, key_of(seed), nodes, counts, get_num_threads())
    kept = counts > 0
    counts /= np.maximum(counts.sum(axis=1, keepdims=True), 1)
    indptr = np.r_[0, np.cumsum(kept.sum(axis=1))]
    return {"indptr": indptr, "indices": nodes[kept], "weights": counts[kept]}


@kernel
def _visit_range(
    indptr: np.ndarray,
    indices: np.ndarray,
    cumulative: np.ndarray,
    types: np.ndarray,
    walks: int,
    length: int,
    key: np.uint64,
    nodes: np.ndarray,
    counts: np.ndarray,
    first: int,
    last: int,
) -> None:
    visits = np.zeros(len(nodes), np.int32)
    visited = np.empty(walks * length, np.int32)
    positions = np.empty(walks, np.int32)
    for start in range(first, last):
        walk_key = mix(key, start)
        distinct = 0
        positions[:] = start
        # A node's walks advance in lockstep, so that their cache misses overlap.
        for turn in range(length):
            for walk in range(walks):
                if positions[walk] < 0:
                    continue
                node = next_node(
                    indptr, indices, cumulative, positions[walk], walk_key, turn * walks + walk
                )
                positions[walk] = node
                if node >= 0 and node != start and types[node] == types[start]:
                    if visits[node] == 0:
                        visited[distinct] = node
                        distinct += 1
                    visits[node] += 1
        # In the order of first visits, so that no tie is settled by node number.
        keep_best(visited[:distinct], visits, nodes[start])
        for place in range(min(distinct, nodes.shape[1])):
            counts[start, place] = visits[nodes[start, place]]
        for node in visited[:distinct]:
            visits[node] = 0


@parallel_kernel
def _most_visited(
    indptr: np.ndarray,
    indices: np.ndarray,
    cumulative: np.ndarray,
    types: np.ndarray,
    walks: int,
    length: int,
    key: np.uint64,
    nodes: np.ndarray,
    counts: np.ndarray,
    threads: int,
) -> None:
    for thread in prange(threads):
        first = len(nodes) * thread // threads
        last = len(nodes) * (thread + 1) // threads
        _visit_range(
            indptr, indices, cumulative, types, walks, length, key, nodes, counts, first, last
        )
