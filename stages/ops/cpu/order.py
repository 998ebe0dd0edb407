"""Node reordering for cache locality: neighbours get nearby positions in the order of work.

Nodes are grouped by label propagation (Raghavan et al. 2007), in which each joins its neighbours'
most frequent group. That gives the locality of a METIS partition in a fraction of the time.
"""

from weakref import WeakKeyDictionary

import numpy as np

from ...graph.record import Adjacency
from .jit import kernel

# The embeddings of fewer nodes fit in the cache in any order.
MIN_NODES = 2**15
# Reordering is used only if at least this fraction of the edges lies within groups.
MIN_INTERNAL_FRACTION = 0.2
ROUNDS = 5
MAX_GROUP_SIZE = 1024

_cache: WeakKeyDictionary[Adjacency, np.ndarray | None] = WeakKeyDictionary()


def local_groups(edges: Adjacency) -> np.ndarray | None:
    """Return each node's group, (n,) int32, to sort by, or None if reordering would not help."""
    if edges.n_nodes < MIN_NODES:
        return None
    if edges not in _cache:
        groups = np.arange(edges.n_nodes, dtype=np.int32)
        n_internal = propagate_labels(edges.indptr, edges.indices, groups, ROUNDS, MAX_GROUP_SIZE)
        _cache[edges] = groups if n_internal > MIN_INTERNAL_FRACTION * len(edges.indices) else None
    return _cache[edges]


@kernel
def propagate_labels(
    indptr: np.ndarray, indices: np.ndarray, groups: np.ndarray, n_rounds: int, max_size: int
) -> int:
    """Move each node to its neighbours' most frequent group that has under `max_size` nodes.

    Updates `groups` (n,) in place. Returns the number of edges within groups in the last round.
    """
    n_nodes = len(indptr) - 1
    n_internal = 0
    sizes = np.zeros(n_nodes, np.int32)
    for node in range(n_nodes):
        sizes[groups[node]] += 1
    votes = np.zeros(n_nodes, np.int32)
    neighbour_groups = np.empty(n_nodes, np.int32)
    for _ in range(n_rounds):
        n_internal = 0
        for node in range(n_nodes):
            degree = indptr[node + 1] - indptr[node]
            # Gathering first lets the cache misses overlap.
            for position in range(degree):
                neighbour_groups[position] = groups[indices[indptr[node] + position]]
            sizes[groups[node]] -= 1
            best_group = groups[node]
            most_votes = 0
            for group in neighbour_groups[:degree]:
                votes[group] += 1
                if votes[group] > most_votes and sizes[group] < max_size:
                    best_group = group
                    most_votes = votes[group]
            for group in neighbour_groups[:degree]:
                votes[group] = 0
            groups[node] = best_group
            sizes[best_group] += 1
            n_internal += most_votes
    return n_internal
