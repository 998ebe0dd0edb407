"""Users' preferences for items, from ratings or from counts of interactions."""

import numpy as np
from scipy import sparse

from ..graph.pairs import pair_keys


def preferences(
    pairs: np.ndarray, weights: np.ndarray | None, liked: float | None, count: int
) -> sparse.csr_array:
    """Return the (count, count) user–item preferences, from (k, 2) interactions in order of time.

    With `liked`, the weights are ratings, and a pair's last rating r becomes 2 r / liked − 1. That
    is at least 1 if it is liked, and negative if r < liked / 2. Otherwise a pair's weights, each 1
    by default, add up to t, which becomes log₂(1 + t).
    """
    weights = np.ones(len(pairs), np.float32) if weights is None else weights
    if liked is None:
        totals = sparse.csr_array((weights, tuple(pairs.T)), (count, count), np.float32)
        totals.data = np.log2(1 + totals.data)
        return totals
    last = len(pairs) - 1 - np.unique(pair_keys(pairs, True)[::-1], return_index=True)[1]
    values = 2 * weights[last] / np.float32(liked) - 1
    return sparse.csr_array((values, tuple(pairs[last].T)), (count, count), np.float32)


def is_liked(values: np.ndarray, liked: float | None) -> np.ndarray:
    """Mask the values from `preferences` that count as liked."""
    return values > 0 if liked is None else values >= 1
