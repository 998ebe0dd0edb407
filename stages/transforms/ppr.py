"""Each node's top nodes by personalised PageRank, by the push algorithm (Andersen et al. 2006)."""

import numpy as np

from ..graph.view import View
from ..ops.cpu.jit import kernel, run_on_threads
from ..ops.cpu.rows import top_k
from ..storage.artifact import Arrays


def compute(view: View, size: int, teleport: float, tolerance: float) -> Arrays:
    """Return a CSR whose row v lists up to `size` nodes other than v, the highest ranked first."""
    edges = view.edges
    weights = np.ones(len(edges.indices), np.float32) if edges.weights is None else edges.weights
    best = np.full((edges.node_count, min(size, edges.node_count)), -1, np.int32)
    # A lazy walk has the same PageRank as an ordinary walk with this restart probability.
    restart = 2 * teleport / (1 + teleport)
    graph = (edges.indptr, edges.indices, weights, edges.weighted_degrees)
    run_on_threads(_push, graph, restart, tolerance, best)
    return {"indptr": np.r_[0, np.cumsum((best >= 0).sum(axis=1))], "indices": best[best >= 0]}


@kernel
def _push(
    graph: tuple, restart: float, tolerance: float, best: np.ndarray, thread: int, threads: int
) -> None:
    indptr, indices, weights, degrees = graph
    count = len(best)
    # `arrived` is the total mass that has reached a node. Its PageRank is `restart` times that.
    arrived = np.zeros(count)
    residual = np.zeros(count)
    reached = np.empty(count, np.int32)
    queue = np.empty(count + 1, np.int32)
    queued = np.zeros(count, np.bool_)
    for root in range(thread, count, threads):
        reached[0] = root
        queue[0] = root
        arrived[root] = 1
        residual[root] = 1
        queued[root] = True
        reached_count = 1
        head = 0
        tail = 1
        while head != tail:
            node = queue[head]
            head = (head + 1) % len(queue)
            pushed = (1 - restart) * residual[node] / degrees[node] if degrees[node] > 0 else 0.0
            residual[node] = 0
            queued[node] = False
            for edge in range(indptr[node], indptr[node + 1]):
                other = indices[edge]
                mass = pushed * weights[edge]
                if arrived[other] == 0 and mass > 0:
                    reached[reached_count] = other
                    reached_count += 1
                arrived[other] += mass
                residual[other] += mass
                threshold = tolerance * (indptr[other + 1] - indptr[other])
                if residual[other] > threshold and not queued[other]:
                    queue[tail] = other
                    queued[other] = True
                    tail = (tail + 1) % len(queue)
        top_k(reached[1:reached_count], arrived, best[root])
        for node in reached[:reached_count]:
            arrived[node] = residual[node] = 0
