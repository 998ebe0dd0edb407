"""PinSage's hard negatives: nodes in a range of personalised PageRank ranks (Ying et al. 2018)."""

import numpy as np

from ..graph.view import View
from ..ops.cpu.jit import kernel, run_on_threads
from ..ops.cpu.paths import Walker, WalkGraph, next_node
from ..ops.cpu.random import key_of, mix, randint, uniform
from ..storage.artifact import Arrays

NEGATIVES_PER_NODE = 32
RESTART_PROBABILITY = 0.25
STEPS_PER_RANK = 10


def compute(view: View, ranks: list[int]) -> Arrays:
    """Return `nodes` (n, 32): for each node, a sample of its type's nodes within `ranks`.

    `ranks` is [low, high], counted from 1 by the visits of one random walk with restart. If it
    visits fewer than `high` nodes, the range shrinks in proportion. With no visit, the row is −1.
    """
    nodes = np.full((view.edges.n_nodes, NEGATIVES_PER_NODE), -1, np.int32)
    graph = Walker(view.edges).graph
    run_on_threads(_sample, graph, view.node_types(), (ranks[0], ranks[1]), nodes, key_of(0))
    return {"nodes": nodes}


@kernel
def _sample(
    graph: WalkGraph,
    types: np.ndarray,
    ranks: tuple[int, int],
    nodes: np.ndarray,
    key: np.uint64,
    thread: int,
    n_threads: int,
) -> None:
    indptr = graph[0]
    low, high = ranks
    n_steps = STEPS_PER_RANK * high
    visits = np.zeros(len(types), np.int32)
    visited = np.empty(min(n_steps, len(types)), np.int32)
    for start in range(thread, len(types), n_threads):
        walk_key = mix(key, start)
        n_visited = 0
        node = start
        for step in range(n_steps if indptr[start] < indptr[start + 1] else 0):
            node = next_node(graph, node, walk_key, 2 * step)
            if node >= 0 and node != start and types[node] == types[start]:
                if visits[node] == 0:
                    visited[n_visited] = node
                    n_visited += 1
                visits[node] += 1
            if node < 0 or uniform(walk_key, 2 * step + 1) < RESTART_PROBABILITY:
                node = start
        visited_nodes = visited[:n_visited]
        top_nodes = visited_nodes[np.argsort(-visits[visited_nodes], kind="mergesort")[:high]]
        pool = top_nodes[(low - 1) * len(top_nodes) // high :]
        for position in range(NEGATIVES_PER_NODE if len(pool) else 0):
            nodes[start, position] = pool[randint(walk_key, 2 * n_steps + position, len(pool))]
        visits[visited_nodes] = 0
