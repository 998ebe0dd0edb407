"""DeepWalk's vectors (Perozzi et al. 2014), by skip-gram with negative sampling.

One thread makes all updates, so the result does not depend on the machine's cores.
"""

import numpy as np

from ..graph.record import Adjacency
from ..ops.cpu.jit import reordering_kernel
from ..ops.cpu.paths import Walker
from ..ops.cpu.random import below, key_of, mix

NEGATIVES = 5
RATE = 0.025
TABLE_PER_NODE = 16


def walk_vectors(
    edges: Adjacency, width: int, walks: int, length: int, window: int, seed: int
) -> np.ndarray:
    """(n, width) float32, from `walks` walks of `length` nodes per node; 0 without edges."""
    random = np.random.default_rng(seed)
    walker = Walker(edges)
    counts = np.diff(edges.indptr) + np.bincount(edges.indices, minlength=edges.node_count)
    vectors = (
        (random.random((edges.node_count, width), np.float32) - 0.5) / width * (counts > 0)[:, None]
    )
    if not counts.any():
        return vectors
    contexts = np.zeros_like(vectors)
    chances = counts**0.75
    noise = random.choice(
        edges.node_count, TABLE_PER_NODE * edges.node_count, p=chances / chances.sum()
    ).astype(np.int32)
    for turn in range(walks):
        starts = random.permutation(np.flatnonzero(np.diff(edges.indptr)))
        paths = walker.paths(starts, length - 1, key_of(seed, turn, 0))
        rates = RATE * np.maximum(1 - (turn + np.arange(len(paths)) / len(paths)) / walks, 1e-4)
        _descend(paths, rates, window, noise, key_of(seed, turn, 1), vectors, contexts)
    return vectors


@reordering_kernel
def _descend(
    paths: np.ndarray,
    rates: np.ndarray,
    window: int,
    noise: np.ndarray,
    key: np.uint64,
    vectors: np.ndarray,
    contexts: np.ndarray,
) -> None:
    width = vectors.shape[1]
    change = np.empty(width, np.float32)
    for row in range(len(paths)):
        path_key = mix(key, row)
        draws = 0
        end = (paths[row] >= 0).sum()
        for centre in range(end):
            # A random reach makes near nodes count more, as in word2vec.
            reach = 1 + below(path_key, draws, window)
            v = paths[row, centre]
            draws += 1
            first = max(0, centre - reach)
            last = min(end, centre + reach + 1)
            change[:] = 0
            # The window's pairs share their negatives, each of which counts once for every pair.
            for place in range(first, last + NEGATIVES):
                near = place < last
                if place == centre:
                    continue
                c = paths[row, place] if near else noise[below(path_key, draws, len(noise))]
                draws += 1
                dot = np.float32(0)
                for k in range(width):
                    dot += vectors[v, k] * contexts[c, k]
                rate = rates[row] * (1 if near else last - first - 1)
                gain = np.float32(rate * (near - 1 / (1 + np.exp(-dot))))
                for k in range(width):
                    change[k] += gain * contexts[c, k]
                    contexts[c, k] += gain * vectors[v, k]
            for k in range(width):
                vectors[v, k] += change[k]
