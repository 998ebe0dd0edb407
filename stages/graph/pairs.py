"""Encoding pairs of nodes as single integers, which sort and compare quickly."""

import numpy as np

CHUNK_KEYS = 2**20


def pair_keys(pairs: np.ndarray, ordered: bool) -> np.ndarray:
    """Encode (k, 2) pairs as (k,) int64 keys. Unless `ordered`, (u, v) and (v, u) share a key.

    The keys ascend as the edges of an `Adjacency` do: by destination, then by source.
    """
    sources, destinations = pairs.astype(np.int64).T
    if ordered:
        return destinations << 32 | sources
    return np.maximum(sources, destinations) << 32 | np.minimum(sources, destinations)


def drop_existing_edges(pairs: np.ndarray, links: np.ndarray, ordered: bool) -> np.ndarray:
    """Drop from (k, 2) pairs the self loops, and those whose key is among the sorted `links`."""
    return pairs[(pairs[:, 0] != pairs[:, 1]) & ~isin_sorted(pair_keys(pairs, ordered), links)]


def hash_keys(keys: np.ndarray) -> np.ndarray:
    """Return a pseudo-random uint64 for each key, to break ties independently of node order."""
    mixed = keys.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return (mixed ^ mixed >> np.uint64(31)) * np.uint64(0xBF58476D1CE4E5B9)


def isin_sorted(keys: np.ndarray, ascending: np.ndarray) -> np.ndarray:
    """Return the mask of the keys that occur in a sorted array."""
    mask = np.zeros(len(keys), bool)
    for start in range(0, len(keys) if len(ascending) else 0, CHUNK_KEYS):
        # With sorted keys, each binary search ends near the last one, in cached memory.
        order = start + np.argsort(keys[start : start + CHUNK_KEYS])
        nearest = ascending.take(ascending.searchsorted(keys[order]), mode="clip")
        mask[order] = nearest == keys[order]
    return mask
