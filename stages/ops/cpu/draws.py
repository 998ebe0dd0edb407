"""Drawing entries from the rows of a CSR. A row's draw depends on the key and its node alone."""

import numpy as np
from numba import prange

from .jit import inlined, parallel_kernel
from .random import below, mix, uniform


def uniform_subsets(
    offsets: np.ndarray, nodes: np.ndarray, sizes: np.ndarray | int, key: np.uint64
) -> tuple[np.ndarray, np.ndarray]:
    """Draw up to `sizes` distinct entries of each node's row, with all subsets equally likely.

    `offsets` is the graph's `indptr`. Returns the sample's `indptr`, and the entries drawn.
    """
    wanted = np.full(len(nodes), sizes, np.int64)
    return _subsets(offsets, nodes.astype(np.int32, copy=False), wanted, key)


def proportional_subsets(
    indptr: np.ndarray,
    weights: np.ndarray,
    nodes: np.ndarray,
    sizes: np.ndarray | int,
    key: np.uint64,
) -> np.ndarray:
    """Up to `sizes` distinct entries of each row, e with probability π = min(1, c weights[e]).

    Returns (m,) float32: 1 / π for an entry drawn, which makes a sum over them unbiased; else 0.
    """
    wanted = np.full(len(nodes), sizes, np.int64)
    return _systematic(indptr, weights.astype(np.float64), nodes.astype(np.int32), wanted, key)


@inlined
def _subset(first: int, degree: int, key: np.uint64, chosen: np.ndarray) -> None:
    """Fill `chosen` with distinct numbers from `first` to before `first + degree`."""
    size = len(chosen)
    if size == degree:
        for place in range(size):
            chosen[place] = first + place
    elif degree < 64:
        # Floyd's algorithm, with a bit for each entry that has been drawn.
        taken = 0
        for place in range(size):
            newest = degree - size + place
            drawn = below(key, place, newest + 1)
            drawn = newest if taken >> drawn & 1 else drawn
            chosen[place] = first + drawn
            taken |= 1 << drawn
    elif size * size < 8 * degree:
        # Floyd's algorithm with a search for repeats, which takes size² steps at any degree.
        for place in range(size):
            newest = first + degree - size + place
            drawn = first + below(key, place, newest - first + 1)
            repeated = False
            for earlier in range(place):
                repeated |= chosen[earlier] == drawn
            chosen[place] = newest if repeated else drawn
    else:
        # Selection sampling, which looks at each entry once.
        place = 0
        for candidate in range(degree):
            if below(key, candidate, degree - candidate) < size - place:
                chosen[place] = first + candidate
                place += 1


@parallel_kernel
def _subsets(
    offsets: np.ndarray, nodes: np.ndarray, sizes: np.ndarray, key: np.uint64
) -> tuple[np.ndarray, np.ndarray]:
    indptr = np.empty(len(nodes) + 1, np.int64)
    indptr[0] = 0
    for row, node in enumerate(nodes):
        indptr[row + 1] = indptr[row] + min(offsets[node + 1] - offsets[node], sizes[row])
    entries = np.empty(indptr[-1], np.int64)
    for row in prange(len(nodes)):
        first = offsets[nodes[row]]
        last = offsets[nodes[row] + 1]
        _subset(first, last - first, mix(key, nodes[row]), entries[indptr[row] : indptr[row + 1]])
    return indptr, entries


@inlined
def _certain_from(weights: np.ndarray, size: int) -> float:
    """1 / c: the weight from which π is 1. It is 0 if there is room for every positive weight."""
    threshold = np.inf
    certain = -1
    while True:
        count = 0
        rest = 0.0
        for weight in weights:
            count += weight >= threshold
            rest += 0.0 if weight >= threshold else weight
        if rest == 0 and count <= size:
            return 0.0
        if count == certain or count >= size:
            return threshold
        threshold = rest / (size - count)
        certain = count


@inlined
def _systematic_row(weights: np.ndarray, size: int, start: float, out: np.ndarray) -> None:
    # Madow's method: lay the π end to end, and take those under the points start, start + 1, …
    threshold = _certain_from(weights, size)
    covered = 0.0
    for entry, weight in enumerate(weights):
        if weight >= threshold:
            out[entry] = weight > 0
        else:
            covered += weight / threshold
            out[entry] = threshold / weight if covered > start else 0
            start += covered > start


@parallel_kernel
def _systematic(
    indptr: np.ndarray, weights: np.ndarray, nodes: np.ndarray, sizes: np.ndarray, key: np.uint64
) -> np.ndarray:
    corrections = np.empty(len(weights), np.float32)
    for row in prange(len(nodes)):
        entries = slice(indptr[row], indptr[row + 1])
        start = uniform(key, nodes[row])
        _systematic_row(weights[entries], sizes[row], start, corrections[entries])
    return corrections
