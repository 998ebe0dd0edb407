"""An order of the nodes in which neighbours are near, so that aggregation finds them in cache.

It comes from label propagation (Raghavan et al. 2007): each node joins the group that most of its
neighbours are in. That serves the cache as well as Metis's parts do, in a fraction of the time.
"""

from weakref import WeakKeyDictionary

import numpy as np

from graphmill.graph.record import Adjacency
from graphmill.ops.cpu.jit import kernel

# The states of fewer nodes stay in cache in any order.
FEWEST_NODES = 2**15
# The order pays if at least this share of the edges stays within a group.
LEAST_INSIDE = 0.2
ROUNDS, LARGEST_GROUP = 5, 1024

_found: WeakKeyDictionary[Adjacency, np.ndarray | None] = WeakKeyDictionary()


def local_groups(edges: Adjacency) -> np.ndarray | None:
    """(n,) int32 keys to sort the nodes by, or None where no order would pay."""
    if edges.rows < FEWEST_NODES:
        return None
    if edges not in _found:
        groups = np.arange(edges.rows, dtype=np.int32)
        inside = propagate_labels(edges.indptr, edges.indices, groups, ROUNDS, LARGEST_GROUP)
        _found[edges] = groups if inside > LEAST_INSIDE * len(edges.indices) else None
    return _found[edges]


@kernel
def propagate_labels(
    indptr: np.ndarray, indices: np.ndarray, groups: np.ndarray, rounds: int, largest: int
) -> int:
    """Move nodes among `groups` (n,), in place. Returns the entries last found within one."""
    count, inside = len(indptr) - 1, 0
    sizes = np.zeros(count, np.int32)
    for node in range(count):
        sizes[groups[node]] += 1
    votes, heard = np.zeros(count, np.int32), np.empty(count, np.int32)
    for _ in range(rounds):
        inside = 0
        for node in range(count):
            degree = indptr[node + 1] - indptr[node]
            # Gathering first lets the cache misses overlap.
            for place in range(degree):
                heard[place] = groups[indices[indptr[node] + place]]
            sizes[groups[node]] -= 1
            best, lead = groups[node], 0
            for group in heard[:degree]:
                votes[group] += 1
                if votes[group] > lead and sizes[group] < largest:
                    best, lead = group, votes[group]
            for group in heard[:degree]:
                votes[group] = 0
            groups[node] = best
            sizes[best] += 1
            inside += lead
    return inside
