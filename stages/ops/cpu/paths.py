"""Random walks. A step goes to a node that sends to the current one, as likely as its weight."""

import numpy as np
from numba import prange

from graphmill.graph.record import Adjacency
from graphmill.ops.cpu.jit import inlined, parallel_kernel
from graphmill.ops.cpu.random import below, mix, uniform

Roads = tuple[np.ndarray, np.ndarray, np.ndarray]
# Walks that advance together, so that their cache misses overlap.
LOCKSTEP = 256


class Walker:
    """`roads` are a relation's CSR and its running sum of weights, as `step` takes them."""

    def __init__(self, edges: Adjacency) -> None:
        # Empty for an unweighted graph, whose steps need no search.
        weights = [] if edges.weights is None else np.r_[0, edges.weights]
        self.roads: Roads = (edges.indptr, edges.indices, np.cumsum(weights, dtype=np.float64))

    def paths(self, starts: np.ndarray, steps: int, key: np.uint64) -> np.ndarray:
        """(len(starts), 1 + steps) int32, with −1 after a dead end."""
        paths = np.empty((len(starts), 1 + steps), np.int32)
        paths[:, 0] = starts
        _walk(*self.roads, key, paths)
        return paths


@inlined
def step(
    indptr: np.ndarray,
    indices: np.ndarray,
    running: np.ndarray,
    node: int,
    key: np.uint64,
    item: int,
) -> int:
    """The node after `node`, or -1 at a dead end."""
    entry = _entry(indptr[node], indptr[node + 1], running, key, item)
    return indices[entry] if entry >= 0 else -1


@inlined
def _entry(low: int, high: int, running: np.ndarray, key: np.uint64, item: int) -> int:
    """One of those from `low` to before `high`, or -1."""
    if len(running) == 0:
        return low + below(key, item, high - low) if high > low else -1
    if running[high] == running[low]:
        return -1
    point = running[low] + uniform(key, item) * (running[high] - running[low])
    while high - low > 1:
        middle = (low + high) // 2
        if running[middle] <= point:
            low = middle
        else:
            high = middle
    return low


@inlined
def _advance(
    indptr: np.ndarray,
    indices: np.ndarray,
    running: np.ndarray,
    key: np.uint64,
    paths: np.ndarray,
    first: int,
    scratch: np.ndarray,
) -> None:
    """A step is three short loops over the walks, so that many of their loads are in flight."""
    nodes, lows, highs = scratch[0], scratch[1], scratch[2]
    for walk in range(len(paths)):
        nodes[walk] = paths[walk, 0]
    for place in range(1, paths.shape[1]):
        for walk, node in enumerate(nodes):  # a walk that has ended gets an empty range
            lows[walk], highs[walk] = indptr[max(node, 0)], indptr[np.uint64(node + 1)]
        for walk in range(len(paths)):
            lows[walk] = _entry(lows[walk], highs[walk], running, mix(key, first + walk), place)
        for walk, entry in enumerate(lows):
            paths[walk, place] = nodes[walk] = indices[np.uint64(entry)] if entry >= 0 else -1


@parallel_kernel
def _walk(
    indptr: np.ndarray, indices: np.ndarray, running: np.ndarray, key: np.uint64, paths: np.ndarray
) -> None:
    for group in prange(-(-len(paths) // LOCKSTEP)):
        first = group * LOCKSTEP
        own = paths[first : first + LOCKSTEP]
        _advance(indptr, indices, running, key, own, first, np.empty((3, len(own)), np.int64))
