"""Random walks. Each step follows an incoming edge backwards, in proportion to its weight."""

import numpy as np
from numba import prange

from ...graph.record import Adjacency
from .jit import inlined, parallel_kernel
from .random import mix, randint, uniform

# indptr, indices, and the (nnz + 1,) cumulative sum of the weights, which is empty if unweighted.
WalkGraph = tuple[np.ndarray, np.ndarray, np.ndarray]
# The number of walks that advance together, so that their cache misses overlap.
LOCKSTEP = 256


class Walker:
    """Samples random walks. Other kernels can pass its `graph` to `next_node`."""

    def __init__(self, edges: Adjacency) -> None:
        weights = [] if edges.weights is None else np.r_[0, edges.weights]
        self.graph: WalkGraph = (edges.indptr, edges.indices, np.cumsum(weights, dtype=np.float64))

    def paths(self, starts: np.ndarray, n_steps: int, key: np.uint64) -> np.ndarray:
        """Walk from each start node: (len(starts), 1 + n_steps) int32, with −1 after a dead end."""
        paths = np.empty((len(starts), 1 + n_steps), np.int32)
        paths[:, 0] = starts
        _walk(self.graph, key, paths)
        return paths


@inlined
def next_node(graph: WalkGraph, node: int, key: np.uint64, counter: int) -> int:
    """Take one random step from `node`. Returns −1 at a dead end."""
    indptr, indices, cumulative = graph
    edge = _draw_edge(indptr[node], indptr[node + 1], cumulative, key, counter)
    return indices[edge] if edge >= 0 else -1


@inlined
def _draw_edge(low: int, high: int, cumulative: np.ndarray, key: np.uint64, counter: int) -> int:
    """Draw an edge from [low, high) in proportion to its weight, or −1 if the total is zero."""
    if len(cumulative) == 0:
        return low + randint(key, counter, high - low) if high > low else -1
    if cumulative[high] == cumulative[low]:
        return -1
    point = cumulative[low] + uniform(key, counter) * (cumulative[high] - cumulative[low])
    while high - low > 1:
        middle = (low + high) // 2
        if cumulative[middle] <= point:
            low = middle
        else:
            high = middle
    return low


@inlined
def _advance(
    graph: WalkGraph, key: np.uint64, paths: np.ndarray, first_walk: int, scratch: np.ndarray
) -> None:
    """Extend `paths` from their first column. Short loops over the walks overlap their loads."""
    indptr, indices, cumulative = graph
    nodes = scratch[0]
    lows = scratch[1]
    highs = scratch[2]
    for walk in range(len(paths)):
        nodes[walk] = paths[walk, 0]
    for step in range(1, paths.shape[1]):
        for walk, node in enumerate(nodes):  # a walk that has ended gets an empty range
            lows[walk] = indptr[max(node, 0)]
            highs[walk] = indptr[np.uint64(node + 1)]
        for walk in range(len(paths)):
            walk_key = mix(key, first_walk + walk)
            lows[walk] = _draw_edge(lows[walk], highs[walk], cumulative, walk_key, step)
        for walk, edge in enumerate(lows):
            paths[walk, step] = nodes[walk] = indices[np.uint64(edge)] if edge >= 0 else -1


@parallel_kernel
def _walk(graph: WalkGraph, key: np.uint64, paths: np.ndarray) -> None:
    for group in prange(-(-len(paths) // LOCKSTEP)):
        first_walk = group * LOCKSTEP
        group_paths = paths[first_walk : first_walk + LOCKSTEP]
        scratch = np.empty((3, len(group_paths)), np.int64)
        _advance(graph, key, group_paths, first_walk, scratch)
