"""HetGNN's neighbourhoods: random walks with restart and a quota per type (Zhang et al. 2019)."""

import numpy as np

from ..errors import GraphmillError
from ..graph.view import View
from ..ops.cpu.jit import kernel, run_on_threads, thread_range
from ..ops.cpu.paths import Walker, WalkGraph, next_node
from ..ops.cpu.random import key_of, mix, uniform
from ..ops.cpu.rows import top_k
from ..storage.artifact import Arrays
from .ppr import padded_to_csr

# A walk gives up on unreachable types after this many steps per requested visit.
MAX_STEPS_PER_VISIT = 10


def per_type(counts: list[int], n_types: int) -> np.ndarray:
    """Extend `counts` to one per node type, by repeating the last."""
    if len(counts) > n_types:
        raise GraphmillError(
            f"`neighbours` has {len(counts)} values, but there are {n_types} node types."
        )
    return np.array(counts + counts[-1:] * (n_types - len(counts)))


def compute(view: View, neighbours: list[int], visits: int, restart: float) -> Arrays:
    """Return a CSR whose row v lists, type by type, the other nodes most visited from v.

    Type t gets a quota of the `visits` in proportion to neighbours[t]. Once that is used up, its
    nodes are no longer counted, so frequent types cannot crowd out rare ones.
    """
    types = view.node_types()
    sizes = per_type(neighbours, types.max() + 1)
    quotas = np.maximum(sizes, -(-visits * sizes // sizes.sum()))
    top_ids = np.full((len(types), sizes.sum()), -1, np.int32)
    walk = (Walker(view.edges).graph, types, quotas, np.r_[0, np.cumsum(sizes)], restart)
    run_on_threads(_most_visited, *walk, key_of(0), top_ids)
    return padded_to_csr(top_ids)


@kernel
def _most_visited(
    graph: WalkGraph,
    types: np.ndarray,
    quotas: np.ndarray,
    bounds: np.ndarray,
    restart: float,
    key: np.uint64,
    top_ids: np.ndarray,
    thread: int,
    n_threads: int,
) -> None:
    first, last = thread_range(thread, n_threads, len(top_ids))
    visits = np.zeros(len(types), np.int32)
    visited = np.empty(quotas.sum(), np.int32)
    for start in range(first, last):
        walk_key = mix(key, start)
        quota_left = quotas.copy()
        n_visits_left = len(visited)
        n_visited = 0
        node = start
        for step in range(MAX_STEPS_PER_VISIT * n_visits_left):
            node = next_node(graph, node, walk_key, 2 * step)
            if node >= 0 and node != start and quota_left[types[node]] > 0:
                quota_left[types[node]] -= 1
                n_visits_left -= 1
                if visits[node] == 0:
                    visited[n_visited] = node
                    n_visited += 1
                visits[node] += 1
            if n_visits_left == 0 or (node < 0 and step == 0):
                break
            if node < 0 or uniform(walk_key, 2 * step + 1) < restart:
                node = start
        visited_nodes = visited[:n_visited]
        for node_type in range(len(quotas)):
            slots = top_ids[start, bounds[node_type] : bounds[node_type + 1]]
            top_k(visited_nodes[types[visited_nodes] == node_type], visits, slots)
        visits[visited_nodes] = 0
