"""Importance neighbourhoods: the nodes that short random walks visit most (Ying et al. 2018)."""

import numpy as np
from numba import get_num_threads, prange

from graphmill.graph.artifact import Arrays
from graphmill.graph.view import View
from graphmill.kernels.jit import inlined, kernel, parallel_kernel
from graphmill.kernels.random import below, key_of, mix, uniform
from graphmill.kernels.ranking import keep_best


def compute(view: View, walks: int, length: int, neighbours: int, seed: int = 0) -> Arrays:
    """A relation whose row v holds the `neighbours` nodes most visited from v, other than v.

    The weights are visit counts, normalised to sum to 1 over the nodes kept. A walk steps to a
    node that sends to the current one, in proportion to the edge's weight, and ends where there is
    none.
    """
    edges = view.edges
    # Empty for an unweighted graph, whose steps need no search.
    running = np.cumsum([] if edges.weights is None else np.r_[0, edges.weights], dtype=np.float64)
    shape = (edges.rows, min(neighbours, walks * length, edges.rows))
    nodes, counts = np.full(shape, -1, np.int32), np.zeros(shape, np.float32)
    csr = (edges.indptr, edges.indices, running)
    _most_visited(*csr, walks, length, key_of(seed), nodes, counts, get_num_threads())
    kept = counts > 0
    counts /= np.maximum(counts.sum(axis=1, keepdims=True), 1)
    indptr = np.r_[0, np.cumsum(kept.sum(axis=1))]
    return {"indptr": indptr, "indices": nodes[kept], "weights": counts[kept]}


@inlined
def _step(
    indptr: np.ndarray,
    indices: np.ndarray,
    running: np.ndarray,
    node: int,
    key: np.uint64,
    item: int,
) -> int:
    """The node after `node`, or -1 at a dead end."""
    low, high = indptr[node], indptr[node + 1]
    if len(running) == 0:
        return indices[low + below(key, item, high - low)] if high > low else -1
    if running[high] == running[low]:
        return -1
    point = running[low] + uniform(key, item) * (running[high] - running[low])
    while high - low > 1:
        middle = (low + high) // 2
        if running[middle] <= point:
            low = middle
        else:
            high = middle
    return indices[low]


@kernel
def _visit_range(
    indptr: np.ndarray,
    indices: np.ndarray,
    running: np.ndarray,
    walks: int,
    length: int,
    key: np.uint64,
    nodes: np.ndarray,
    counts: np.ndarray,
    first: int,
    last: int,
) -> None:
    visits = np.zeros(len(nodes), np.int32)
    visited, positions = np.empty(walks * length, np.int32), np.empty(walks, np.int32)
    for start in range(first, last):
        own_key, distinct = mix(key, start), 0
        positions[:] = start
        # A node's walks advance in lockstep, so that their cache misses overlap.
        for step in range(length):
            for walk in range(walks):
                if positions[walk] < 0:
                    continue
                node = _step(
                    indptr, indices, running, positions[walk], own_key, step * walks + walk
                )
                positions[walk] = node
                if node >= 0 and node != start:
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
    running: np.ndarray,
    walks: int,
    length: int,
    key: np.uint64,
    nodes: np.ndarray,
    counts: np.ndarray,
    threads: int,
) -> None:
    for thread in prange(threads):
        first, last = len(nodes) * thread // threads, len(nodes) * (thread + 1) // threads
        _visit_range(indptr, indices, running, walks, length, key, nodes, counts, first, last)
