"""PinSage's neighbourhoods: the nodes that short random walks visit most (Ying et al. 2018)."""

import numpy as np

from ..graph.view import View
from ..ops.cpu.jit import kernel, run_on_threads, thread_range
from ..ops.cpu.paths import Walker, WalkGraph, next_node
from ..ops.cpu.random import key_of, mix
from ..ops.cpu.rows import top_k
from ..storage.artifact import Arrays


def compute(view: View, walks: int, length: int, neighbours: int) -> Arrays:
    """Return a weighted CSR whose row v lists the `neighbours` other nodes most visited from v.

    The weights are visit counts, normalised to sum to 1 over the nodes kept. Only nodes of v's own
    type are counted, so in a user-item graph an item's neighbours are other items.
    """
    edges = view.edges
    shape = (edges.n_nodes, min(neighbours, walks * length, edges.n_nodes))
    nodes = np.full(shape, -1, np.int32)
    counts = np.zeros(shape, np.float32)
    graph = Walker(edges).graph
    types = view.node_types()
    run_on_threads(_most_visited, graph, types, walks, length, key_of(0), nodes, counts)
    is_visited = counts > 0
    counts /= np.maximum(counts.sum(axis=1, keepdims=True), 1)
    indptr = np.r_[0, np.cumsum(is_visited.sum(axis=1))]
    return {"indptr": indptr, "indices": nodes[is_visited], "weights": counts[is_visited]}


@kernel
def _most_visited(
    graph: WalkGraph,
    types: np.ndarray,
    n_walks: int,
    length: int,
    key: np.uint64,
    nodes: np.ndarray,
    counts: np.ndarray,
    thread: int,
    n_threads: int,
) -> None:
    first, last = thread_range(thread, n_threads, len(nodes))
    visits = np.zeros(len(nodes), np.int32)
    visited = np.empty(n_walks * length, np.int32)
    positions = np.empty(n_walks, np.int32)
    for start in range(first, last):
        walk_key = mix(key, start)
        n_visited = 0
        positions[:] = start
        # A node's walks advance in lockstep, so that their cache misses overlap.
        for step in range(length):
            for walk in range(n_walks):
                if positions[walk] < 0:
                    continue
                node = next_node(graph, positions[walk], walk_key, step * n_walks + walk)
                positions[walk] = node
                if node >= 0 and node != start and types[node] == types[start]:
                    if visits[node] == 0:
                        visited[n_visited] = node
                        n_visited += 1
                    visits[node] += 1
        # Ties go to the node that was visited first, so that node ids do not bias the result.
        top_k(visited[:n_visited], visits, nodes[start])
        for rank in range(min(n_visited, nodes.shape[1])):
            counts[start, rank] = visits[nodes[start, rank]]
        for node in visited[:n_visited]:
            visits[node] = 0
