"""An order of the nodes in which neighbours are near, so that aggregation finds them in cache.

It comes from label propagation (Raghavan et al. 2007): each node joins the group that most of its
neighbours are in. That serves the cache as well as Metis's parts do, in a fraction of the time.
"""

from weakref import WeakKeyDictionary

import numpy as np

from ...graph.record import Adjacency
from .jit import kernel

# The states of fewer nodes stay in cache in any order.
FEWEST_NODES = 2**15
# The order pays if at least this share of the edges stays within a group.
LEAST_INSIDE = 0.2
ROUNDS = 5
LARGEST_GROUP = 1024

_cache: WeakKeyDictionary[Adjacency, np.ndarray | None] = WeakKeyDictionary()


def local_groups(edges: Adjacency) -> np.ndarray | None:
    """(n,) int32 keys to sort the nodes by, or None where no order would pay."""
    if edges.node_count < FEWEST_NODES:
        return None
    if edges not in _cache:
        groups = np.arange(edges.node_count, dtype=np.int32)
        inside = propagate_labels(edges.indptr, edges.indices, groups, ROUNDS, LARGEST_GROUP)
        _cache[edges] = groups if inside > LEAST_INSIDE * len(edges.indices) else None
    return _cache[edges]


@kernel
def propagate_labels(
    indptr: np.ndarray, indices: np.ndarray, groups: np.ndarray, rounds: int, largest: int
) -> int:
    """Move each node to its neighbours' commonest group that has under `largest` nodes.

    Changes `groups` (n,) in place. Returns the last round's count of edges within a group.
    """
    count = len(indptr) - 1
    inside = 0
    sizes = np.zeros(count, np.int32)
    for node in range(count):
        sizes[groups[node]] += 1
    votes = np.zeros(count, np.int32)
    neighbour_groups = np.empty(count, np.int32)
    for _ in range(rounds):
        inside = 0
        for node in range(count):
            degree = indptr[node + 1] - indptr[node]
            # Gathering first lets the cache misses overlap.
            for place in range(degree):
                neighbour_groups[place] = groups[indices[indptr[node] + place]]
            sizes[groups[node]] -= 1
            best = groups[node]
            most_votes = 0
            for group in neighbour_groups[:degree]:
                votes[group] += 1
                if votes[group] > most_votes and sizes[group] < largest:
                    best = group
                    most_votes = votes[group]
            for group in neighbour_groups[:degree]:
                votes[group] = 0
            groups[node] = best
            sizes[best] += 1
            inside += most_votes
    return inside
