"""Sets of unordered pairs of nodes, as sorted whole numbers."""

import numpy as np

from graphmill.graph.record import Adjacency


def unordered(pairs: np.ndarray) -> np.ndarray:
    """(k, 2) → (k,) int64, the same for (u, v) and (v, u)."""
    u, v = pairs.astype(np.int64).T
    return np.maximum(u, v) << 32 | np.minimum(u, v)


def keys_of(relation: Adjacency) -> np.ndarray:
    return np.unique(unordered(np.column_stack([relation.indices, relation.destinations()])))


def among(keys: np.ndarray, ascending: np.ndarray) -> np.ndarray:
    return ascending.searchsorted(keys, "right") > ascending.searchsorted(keys)
