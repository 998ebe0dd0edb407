"""Each node's most relevant nodes by personalised PageRank, pushed as in Andersen et al. 2006."""

import numpy as np
from numba import get_num_threads, prange

from ..graph.view import View
from ..ops.cpu.jit import kernel, parallel_kernel
from ..ops.cpu.ranking import keep_best
from ..storage.artifact import Arrays


def compute(view: View, size: int, teleport: float, tolerance: float) -> Arrays:
    """A CSR whose row v lists up to `size` nodes other than v, the highest ranked first."""
    edges = view.edges
    weights = np.ones(len(edges.indices), np.float32) if edges.weights is None else edges.weights
    best = np.full((edges.node_count, min(size, edges.node_count)), -1, np.int32)
    # A lazy walk has the ranks of a plain one that returns more often.
    restart = 2 * teleport / (1 + teleport)
    graph = (edges.indptr, edges.indices, weights, edges.weighted_degrees)
    _rank_all(graph, restart, tolerance, best, get_num_threads())
    return {"indptr": np.r_[0, np.cumsum((best >= 0).sum(axis=1))], "indices": best[best >= 0]}


@kernel
def _rank_range(
    graph: tuple[np.ndarray, ...],
    restart: float,
    tolerance: float,
    best: np.ndarray,
    first: int,
    step: int,
) -> None:
    indptr, indices, weights, degrees = graph
    count = len(best)
    # `arrived` is all that has reached a node, so its rank is `restart` times that.
    arrived = np.zeros(count)
    waiting = np.zeros(count)
    reached = np.empty(count, np.int32)
    queue = np.empty(count + 1, np.int32)
    queued = np.zeros(count, np.bool_)
    for root in range(np.int64(first), count, step):
        reached[0] = root
        queue[0] = root
        arrived[root] = 1
        waiting[root] = 1
        queued[root] = True
        found = 1
        head = 0
        tail = 1
        while head != tail:
            node = queue[head]
            head = (head + 1) % len(queue)
            passed = (1 - restart) * waiting[node] / degrees[node] if degrees[node] > 0 else 0.0
            waiting[node] = 0
            queued[node] = False
            for edge in range(indptr[node], indptr[node + 1]):
                other = indices[edge]
                mass = passed * weights[edge]
                if arrived[other] == 0 and mass > 0:
                    reached[found] = other
                    found += 1
                arrived[other] += mass
                waiting[other] += mass
                if (
                    waiting[other] > tolerance * (indptr[other + 1] - indptr[other])
                    and not queued[other]
                ):
                    queue[tail] = other
                    queued[other] = True
                    tail = (tail + 1) % len(queue)
        keep_best(reached[1:found], arrived, best[root])
        for node in reached[:found]:
            arrived[node] = waiting[node] = 0


@parallel_kernel
def _rank_all(
    graph: tuple[np.ndarray, ...], restart: float, tolerance: float, best: np.ndarray, threads: int
) -> None:
    for thread in prange(threads):
        _rank_range(graph, restart, tolerance, best, thread, threads)
