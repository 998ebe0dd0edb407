"""Pairs of nodes as single whole numbers, which sort and compare quickly."""

import numpy as np

KEYS_AT_ONCE = 2**20


def pair_keys(pairs: np.ndarray, ordered: bool) -> np.ndarray:
    """(k, 2) → (k,) int64. Unless `ordered`, (u, v) and (v, u) have the same key.

    The keys ascend as the entries of an `Adjacency` do: by destination, then by source.
    """
    sources, destinations = pairs.astype(np.int64).T
    if ordered:
        return destinations << 32 | sources
    return np.maximum(sources, destinations) << 32 | np.minimum(sources, destinations)


def hashed(keys: np.ndarray) -> np.ndarray:
    """(k,) uint64: a pseudo-random number for each key, to break ties without regard to ids."""
    mixed = keys.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return (mixed ^ mixed >> np.uint64(31)) * np.uint64(0xBF58476D1CE4E5B9)


def among(keys: np.ndarray, ascending: np.ndarray) -> np.ndarray:
    """(k,) bool: which keys occur in a sorted array."""
    found = np.zeros(len(keys), bool)
    for start in range(0, len(keys) if len(ascending) else 0, KEYS_AT_ONCE):
        # In order, one search ends near where the last did, which is in cache.
        order = start + np.argsort(keys[start : start + KEYS_AT_ONCE])
        nearest = ascending.take(ascending.searchsorted(keys[order]), mode="clip")
        found[order] = nearest == keys[order]
    return found
