"""Random walks. Each step follows an incoming edge backwards, in proportion to its weight."""

import numpy as np
from numba import prange

from ...graph.record import Adjacency
from .jit import inlined, parallel_kernel
from .random import below, mix, uniform

# indptr, indices, and the (m + 1,) cumulative sum of the weights, which is empty without weights.
WalkGraph = tuple[np.ndarray, np.ndarray, np.ndarray]
# Walks that advance together, so that their cache misses overlap.
LOCKSTEP = 256


class Walker:
    """Draws random walks. `graph` has the arrays that `next_node` takes, for other kernels."""

    def __init__(self, edges: Adjacency) -> None:
        weights = [] if edges.weights is None else np.r_[0, edges.weights]
        self.graph: WalkGraph = (edges.indptr, edges.indices, np.cumsum(weights, dtype=np.float64))

    def paths(self, starts: np.ndarray, steps: int, key: np.uint64) -> np.ndarray:
        """(len(starts), 1 + steps) int32, with −1 after a dead end."""
        paths = np.empty((len(starts), 1 + steps), np.int32)
        paths[:, 0] = starts
        _walk(*self.graph, key, paths)
        return paths


@inlined
def next_node(
    indptr: np.ndarray,
    indices: np.ndarray,
    cumulative: np.ndarray,
    node: int,
    key: np.uint64,
    item: int,
) -> int:
    """The node after `node`, or -1 at a dead end."""
    entry = _entry(indptr[node], indptr[node + 1], cumulative, key, item)
    return indices[entry] if entry >= 0 else -1


@inlined
def _entry(low: int, high: int, cumulative: np.ndarray, key: np.uint64, item: int) -> int:
    """Draw an entry from `low` to before `high` by its weight. Gives −1 if none has any."""
    if len(cumulative) == 0:
        return low + below(key, item, high - low) if high > low else -1
    if cumulative[high] == cumulative[low]:
        return -1
    point = cumulative[low] + uniform(key, item) * (cumulative[high] - cumulative[low])
    while high - low > 1:
        middle = (low + high) // 2
        if cumulative[middle] <= point:
            low = middle
        else:
            high = middle
    return low


@inlined
def _advance(
    indptr: np.ndarray,
    indices: np.ndarray,
    cumulative: np.ndarray,
    key: np.uint64,
    paths: np.ndarray,
    first: int,
    scratch: np.ndarray,
) -> None:
    """Fill `paths` from their first column. Short loops over the walks overlap their loads."""
    nodes = scratch[0]
    lows = scratch[1]
    highs = scratch[2]
    for walk in range(len(paths)):
        nodes[walk] = paths[walk, 0]
    for place in range(1, paths.shape[1]):
        for walk, node in enumerate(nodes):  # a walk that has ended gets an empty range
            lows[walk] = indptr[max(node, 0)]
            highs[walk] = indptr[np.uint64(node + 1)]
        for walk in range(len(paths)):
            lows[walk] = _entry(lows[walk], highs[walk], cumulative, mix(key, first + walk), place)
        for walk, entry in enumerate(lows):
            paths[walk, place] = nodes[walk] = indices[np.uint64(entry)] if entry >= 0 else -1


@parallel_kernel
def _walk(
    indptr: np.ndarray,
    indices: np.ndarray,
    cumulative: np.ndarray,
    key: np.uint64,
    paths: np.ndarray,
) -> None:
    for group in prange(-(-len(paths) // LOCKSTEP)):
        first = group * LOCKSTEP
        group_paths = paths[first : first + LOCKSTEP]
        scratch = np.empty((3, len(group_paths)), np.int64)
        _advance(indptr, indices, cumulative, key, group_paths, first, scratch)
