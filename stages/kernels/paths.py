"""Random walks. A step goes to a node that sends to the current one, as likely as its weight."""

import numpy as np
from numba import prange

from graphmill.graph.record import Relation
from graphmill.kernels.jit import inlined, parallel_kernel
from graphmill.kernels.random import below, mix, uniform

Roads = tuple[np.ndarray, np.ndarray, np.ndarray]


class Walker:
    """`roads` are a relation's CSR and its running sum of weights, as `step` takes them."""

    def __init__(self, edges: Relation) -> None:
        # Empty for an unweighted graph, whose steps need no search.
        weights = [] if edges.weights is None else np.r_[0, edges.weights]
        self.roads: Roads = (edges.indptr, edges.indices, np.cumsum(weights, dtype=np.float64))

    def paths(self, starts: np.ndarray, steps: int, key: np.uint64) -> np.ndarray:
        """(len(starts), 1 + steps) int32, with −1 after a dead end."""
        paths = np.full((len(starts), 1 + steps), -1, np.int32)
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


@parallel_kernel
def _walk(
    indptr: np.ndarray, indices: np.ndarray, running: np.ndarray, key: np.uint64, paths: np.ndarray
) -> None:
    for row in prange(len(paths)):
        own_key = mix(key, row)
        for place in range(1, paths.shape[1]):
            if paths[row, place - 1] >= 0:
                paths[row, place] = step(
                    indptr, indices, running, paths[row, place - 1], own_key, place
                )
