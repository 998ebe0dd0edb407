"""Random sampling of edges and nodes. A CSR row's sample depends only on the key and its node."""

import numpy as np
from numba import prange

from .jit import inlined, parallel_kernel
from .random import mix, randint, uniform


def uniform_subsets(
    offsets: np.ndarray, nodes: np.ndarray, sizes: np.ndarray | int, key: np.uint64
) -> tuple[np.ndarray, np.ndarray]:
    """Sample up to `sizes` edges of each node's row, uniformly and without replacement.

    `offsets` is the graph's `indptr`. Returns the sample's `indptr` and the edges' indices.
    """
    limits = np.full(len(nodes), sizes, np.int64)
    return _uniform_rows(offsets, nodes.astype(np.int32, copy=False), limits, key)


def pps_sample_weights(
    indptr: np.ndarray,
    weights: np.ndarray,
    nodes: np.ndarray,
    sizes: np.ndarray | int,
    key: np.uint64,
) -> np.ndarray:
    """Sample up to `sizes` edges per row, with inclusion probabilities π = min(1, c · weights).

    Returns Horvitz–Thompson weights, (nnz,) float32: 1 / π for a sampled edge, and 0 otherwise.
    """
    limits = np.full(len(nodes), sizes, np.int64)
    return _systematic_rows(indptr, weights.astype(np.float64), nodes.astype(np.int32), limits, key)


def draw_without_replacement(weights: np.ndarray, size: int, key: np.uint64) -> np.ndarray:
    """Return a boolean mask of `size` distinct items, each drawn in proportion to `weights`."""
    # Weighted sampling by exponential keys (Efraimidis and Spirakis 2006).
    exponentials = np.random.default_rng(key).standard_exponential(len(weights))
    is_drawn = weights > 0
    if size < is_drawn.sum():
        is_drawn[np.argpartition(-weights / exponentials, size)[size:]] = False
    return is_drawn


def draw_with_replacement(cumulative: np.ndarray, size: int, key: np.uint64) -> np.ndarray:
    """Return the indices of `size` independent draws, given the cumulative sum of the weights."""
    points = np.random.default_rng(key).random(size) * cumulative[-1]
    return np.searchsorted(cumulative, points, side="right")


@inlined
def _sample_row(first: int, degree: int, key: np.uint64, sample: np.ndarray) -> None:
    """Fill `sample` with distinct integers drawn uniformly from [first, first + degree)."""
    size = len(sample)
    if size == degree:
        for position in range(size):
            sample[position] = first + position
    elif degree < 64:
        # Floyd's algorithm, with a bit mask of the integers drawn so far.
        drawn_bits = 0
        for position in range(size):
            upper = degree - size + position
            draw = randint(key, position, upper + 1)
            draw = upper if drawn_bits >> draw & 1 else draw
            sample[position] = first + draw
            drawn_bits |= 1 << draw
    elif size * size < 8 * degree:
        # Floyd's algorithm with a linear search for duplicates: O(size²) at any degree.
        for position in range(size):
            upper = first + degree - size + position
            draw = first + randint(key, position, upper - first + 1)
            is_repeated = False
            for earlier in range(position):
                is_repeated |= sample[earlier] == draw
            sample[position] = upper if is_repeated else draw
    else:
        # Selection sampling (Knuth's Algorithm S): O(degree).
        position = 0
        for candidate in range(degree):
            if randint(key, candidate, degree - candidate) < size - position:
                sample[position] = first + candidate
                position += 1


@parallel_kernel
def _uniform_rows(
    offsets: np.ndarray, nodes: np.ndarray, sizes: np.ndarray, key: np.uint64
) -> tuple[np.ndarray, np.ndarray]:
    indptr = np.empty(len(nodes) + 1, np.int64)
    indptr[0] = 0
    for row, node in enumerate(nodes):
        indptr[row + 1] = indptr[row] + min(offsets[node + 1] - offsets[node], sizes[row])
    edges = np.empty(indptr[-1], np.int64)
    for row in prange(len(nodes)):
        first = offsets[nodes[row]]
        last = offsets[nodes[row] + 1]
        _sample_row(first, last - first, mix(key, nodes[row]), edges[indptr[row] : indptr[row + 1]])
    return indptr, edges


@inlined
def _certainty_threshold(weights: np.ndarray, size: int) -> float:
    """Return 1 / c, the smallest weight with π = 1, or 0 if all positive weights fit the sample."""
    threshold = np.inf
    n_certain_before = -1
    while True:
        n_certain = 0
        other_weight = 0.0
        for weight in weights:
            n_certain += weight >= threshold
            other_weight += 0.0 if weight >= threshold else weight
        if other_weight == 0 and n_certain <= size:
            return 0.0
        if n_certain == n_certain_before or n_certain >= size:
            return threshold
        threshold = other_weight / (size - n_certain)
        n_certain_before = n_certain


@inlined
def _systematic_row(weights: np.ndarray, size: int, start: float, out: np.ndarray) -> None:
    # Systematic sampling (Madow): select where the running sum of π passes start, start + 1, …
    threshold = _certainty_threshold(weights, size)
    running_sum = 0.0
    for nonzero, weight in enumerate(weights):
        if weight >= threshold:
            out[nonzero] = weight > 0
        else:
            running_sum += weight / threshold
            out[nonzero] = threshold / weight if running_sum > start else 0
            start += running_sum > start


@parallel_kernel
def _systematic_rows(
    indptr: np.ndarray, weights: np.ndarray, nodes: np.ndarray, sizes: np.ndarray, key: np.uint64
) -> np.ndarray:
    importance = np.empty(len(weights), np.float32)
    for row in prange(len(nodes)):
        nonzeros = slice(indptr[row], indptr[row + 1])
        start = uniform(key, nodes[row])
        _systematic_row(weights[nonzeros], sizes[row], start, importance[nonzeros])
    return importance
