"""DeepWalk embeddings (Perozzi et al. 2014), trained by skip-gram with negative sampling.

One thread makes all updates, so the result does not depend on the number of cores.
"""

import numpy as np

from ..graph.record import Adjacency
from ..ops.cpu.jit import reordering_kernel
from ..ops.cpu.paths import Walker
from ..ops.cpu.random import key_of, mix, randint

N_NEGATIVES = 5
LEARNING_RATE = 0.025
NOISE_TABLE_ROWS_PER_NODE = 16


def deepwalk_embeddings(
    edges: Adjacency, width: int, walks_per_node: int, walk_length: int, window: int, seed: int
) -> np.ndarray:
    """Train (n, width) embeddings on random walks. Isolated nodes get 0."""
    rng = np.random.default_rng(seed)
    walker = Walker(edges)
    counts = np.diff(edges.indptr) + np.bincount(edges.indices, minlength=edges.n_nodes)
    vectors = rng.random((edges.n_nodes, width), np.float32)
    vectors = (vectors - 0.5) / width * (counts > 0)[:, None]
    if not counts.any():
        return vectors
    contexts = np.zeros_like(vectors)
    unigram = counts**0.75  # word2vec's noise distribution
    table_size = NOISE_TABLE_ROWS_PER_NODE * edges.n_nodes
    noise = rng.choice(edges.n_nodes, table_size, p=unigram / unigram.sum()).astype(np.int32)
    for epoch in range(walks_per_node):
        starts = rng.permutation(np.flatnonzero(np.diff(edges.indptr)))
        paths = walker.paths(starts, walk_length - 1, key_of(seed, epoch, 0))
        progress = (epoch + np.arange(len(paths)) / len(paths)) / walks_per_node
        rates = LEARNING_RATE * np.maximum(1 - progress, 1e-4)
        _sgd_epoch(paths, rates, window, noise, key_of(seed, epoch, 1), vectors, contexts)
    return vectors


@reordering_kernel
def _sgd_epoch(
    paths: np.ndarray,
    rates: np.ndarray,
    window: int,
    noise: np.ndarray,
    key: np.uint64,
    vectors: np.ndarray,
    contexts: np.ndarray,
) -> None:
    width = vectors.shape[1]
    update = np.empty(width, np.float32)
    for row in range(len(paths)):
        path_key = mix(key, row)
        counter = 0
        end = (paths[row] >= 0).sum()
        for centre in range(end):
            # A random window size gives nearer nodes more weight, as in word2vec.
            radius = 1 + randint(path_key, counter, window)
            v = paths[row, centre]
            counter += 1
            first = max(0, centre - radius)
            last = min(end, centre + radius + 1)
            update[:] = 0
            # The window's pairs share their negatives, each weighted by the number of pairs.
            for slot in range(first, last + N_NEGATIVES):
                is_context = slot < last
                if slot == centre:
                    continue
                c = (
                    paths[row, slot]
                    if is_context
                    else noise[randint(path_key, counter, len(noise))]
                )
                counter += 1
                dot = np.float32(0)
                for k in range(width):
                    dot += vectors[v, k] * contexts[c, k]
                rate = rates[row] * (1 if is_context else last - first - 1)
                gain = np.float32(rate * (is_context - 1 / (1 + np.exp(-dot))))
                for k in range(width):
                    update[k] += gain * contexts[c, k]
                    contexts[c, k] += gain * vectors[v, k]
            for k in range(width):
                vectors[v, k] += update[k]
