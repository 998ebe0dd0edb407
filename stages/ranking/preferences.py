"""How much a user likes each item that they have had."""

import numpy as np
from scipy import sparse

from ..graph.pairs import pair_keys


def preferences(
    pairs: np.ndarray, weights: np.ndarray | None, liked: float | None, count: int
) -> sparse.csr_array:
    """(count, count) by user and item, from k rows in order of time. It is 1 for a plain row.

    With `liked`, a weight is a rating r, and a pair's last counts as 2 r / liked − 1. That is 1
    or more if it is liked, and below 0 if it is rated under half of that. Otherwise the
    weights of a pair add up to t, which counts as log₂(1 + t).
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
    """Of `preferences`."""
    return values > 0 if liked is None else values >= 1
