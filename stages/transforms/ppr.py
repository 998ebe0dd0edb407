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
    top_ids = np.full((edges.n_nodes, min(size, edges.n_nodes)), -1, np.int32)
    # A lazy walk has the same PageRank as an ordinary walk with this restart probability.
    restart = 2 * teleport / (1 + teleport)
    graph = (edges.indptr, edges.indices, weights, edges.weighted_degrees)
    run_on_threads(_push, graph, restart, tolerance, top_ids)
    return padded_to_csr(top_ids)


def padded_to_csr(ids: np.ndarray) -> Arrays:
    """Convert rows of node ids that are padded with −1 to a CSR."""
    return {"indptr": np.r_[0, np.cumsum((ids >= 0).sum(axis=1))], "indices": ids[ids >= 0]}


@kernel
def _push(
    graph: tuple, restart: float, tolerance: float, top_ids: np.ndarray, thread: int, n_threads: int
) -> None:
    indptr, indices, weights, degrees = graph
    n_nodes = len(top_ids)
    # A node's PageRank is `restart` times the total mass that has reached it.
    total_mass = np.zeros(n_nodes)
    residual = np.zeros(n_nodes)
    reached_nodes = np.empty(n_nodes, np.int32)
    queue = np.empty(n_nodes + 1, np.int32)
    is_queued = np.zeros(n_nodes, np.bool_)
    for root in range(thread, n_nodes, n_threads):
        reached_nodes[0] = root
        queue[0] = root
        total_mass[root] = 1
        residual[root] = 1
        is_queued[root] = True
        n_reached = 1
        head = 0
        tail = 1
        while head != tail:
            node = queue[head]
            head = (head + 1) % len(queue)
            unit_mass = (1 - restart) * residual[node] / degrees[node] if degrees[node] > 0 else 0.0
            residual[node] = 0
            is_queued[node] = False
            for edge in range(indptr[node], indptr[node + 1]):
                other = indices[edge]
                mass = unit_mass * weights[edge]
                if total_mass[other] == 0 and mass > 0:
                    reached_nodes[n_reached] = other
                    n_reached += 1
                total_mass[other] += mass
                residual[other] += mass
                threshold = tolerance * (indptr[other + 1] - indptr[other])
                if residual[other] > threshold and not is_queued[other]:
                    queue[tail] = other
                    is_queued[other] = True
                    tail = (tail + 1) % len(queue)
        top_k(reached_nodes[1:n_reached], total_mass, top_ids[root])
        for node in reached_nodes[:n_reached]:
            total_mass[node] = residual[node] = 0
