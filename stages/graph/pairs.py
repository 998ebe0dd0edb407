"""Encoding pairs of nodes as single integers, which sort and compare quickly."""

import numpy as np

CHUNK_KEYS = 2**20


def pair_keys(pairs: np.ndarray, ordered: bool) -> np.ndarray:
    """Encode (k, 2) pairs as (k,) int64 keys. Unless `ordered`, (u, v) and (v, u) share a key.

    The keys ascend as the edges of an `Adjacency` do: by target, then by source.
    """
    sources, targets = pairs.astype(np.int64).T
    if ordered:
        return targets << 32 | sources
    return np.maximum(sources, targets) << 32 | np.minimum(sources, targets)


def drop_existing_edges(pairs: np.ndarray, edge_keys: np.ndarray, ordered: bool) -> np.ndarray:
    """Drop from (k, 2) pairs the self loops, and those among the sorted `edge_keys`."""
    is_edge = isin_sorted(pair_keys(pairs, ordered), edge_keys)
    return pairs[(pairs[:, 0] != pairs[:, 1]) & ~is_edge]


def hash_keys(keys: np.ndarray) -> np.ndarray:
    """Return a pseudo-random uint64 for each key, to break ties independently of node order."""
    hashes = keys.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return (hashes ^ hashes >> np.uint64(31)) * np.uint64(0xBF58476D1CE4E5B9)


def isin_sorted(keys: np.ndarray, sorted_keys: np.ndarray) -> np.ndarray:
    """Return the mask of the keys that occur in a sorted array."""
    mask = np.zeros(len(keys), bool)
    for start in range(0, len(keys) if len(sorted_keys) else 0, CHUNK_KEYS):
        # With sorted keys, each binary search ends near the last one, in cached memory.
        order = start + np.argsort(keys[start : start + CHUNK_KEYS])
        nearest = sorted_keys.take(sorted_keys.searchsorted(keys[order]), mode="clip")
        mask[order] = nearest == keys[order]
    return mask
