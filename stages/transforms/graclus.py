"""Parts of small normalised cut, by the multilevel scheme of Graclus (Dhillon et al. 2007).

Nodes are merged in pairs until the graph is small, Metis divides that, and on the way back single
nodes move wherever that raises Σ_c links(c, c) / volume(c). Those moves are incremental weighted
kernel k-means. Unlike Metis's, the parts are not held to equal sizes.
"""

import numpy as np
from scipy import sparse

from ..graph.view import View
from ..ops.cpu.jit import kernel
from . import metis
from .partition import partition

COARSEST_PER_PART = 20
LEAST_SHRINKAGE = 0.95  # stars and isolated nodes cannot be paired off
SWEEPS = 10


def compute(view: View, parts: int | None) -> np.ndarray:
    return partition(view, parts, lambda matrix, count: _divide(matrix.astype(np.float64), count))


def _divide(matrix: sparse.csr_array, parts: int) -> np.ndarray:
    """Each node's part. The diagonal of `matrix` holds the links within merged nodes."""
    count = matrix.shape[0]
    volumes = matrix.sum(axis=1)
    csr = (matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), matrix.data, volumes)
    merged = _match(*csr, np.random.default_rng(0).permutation(count))
    if count > COARSEST_PER_PART * parts and merged.max() < LEAST_SHRINKAGE * count:
        merge = sparse.csr_array((np.ones(count), (np.arange(count), merged)))
        found = _divide(sparse.csr_array(merge.T @ matrix @ merge), parts)[merged]
    else:
        between = sparse.triu(matrix, 1)
        found = metis.divide(sparse.csr_array(between + between.T), parts).astype(np.int64)
    _refine(*csr, found, parts)
    return found


@kernel
def _match(
    indptr: np.ndarray,
    indices: np.ndarray,
    links: np.ndarray,
    volumes: np.ndarray,
    order: np.ndarray,
) -> np.ndarray:
    """Each node's number after pairing it with the free neighbour of highest w / d_u + w / d_v."""
    merged = np.full(len(order), -1)
    count = 0
    for node in order:
        if merged[node] < 0:
            partner = node
            best = 0.0
            for edge in range(indptr[node], indptr[node + 1]):
                other = indices[edge]
                affinity = links[edge] / volumes[node] + links[edge] / volumes[other]
                if merged[other] < 0 and other != node and affinity > best:
                    partner = other
                    best = affinity
            merged[node] = merged[partner] = count
            count += 1
    return merged


@kernel
def _refine(
    indptr: np.ndarray,
    indices: np.ndarray,
    links: np.ndarray,
    volumes: np.ndarray,
    part: np.ndarray,
    parts: int,
) -> None:
    """Move single nodes to the neighbouring part that gains most. Changes `part` in place."""
    inside = np.zeros(parts)
    volume = np.zeros(parts)
    towards = np.zeros(parts)
    for node, current in enumerate(part):
        volume[current] += volumes[node]
        for edge in range(indptr[node], indptr[node + 1]):
            inside[current] += links[edge] * (part[indices[edge]] == current)
    for _ in range(SWEEPS):
        for node in range(len(part)):
            current = part[node]
            size = volumes[node]
            loop = 0.0
            if size == 0 or volume[current] == size:
                continue
            neighbours = indices[indptr[node] : indptr[node + 1]]
            for place, other in enumerate(neighbours):
                if other == node:
                    loop = links[indptr[node] + place]
                else:
                    towards[part[other]] += links[indptr[node] + place]
            without = inside[current] - 2 * towards[current] - loop
            chosen = current
            best = inside[current] / volume[current] - without / (volume[current] - size) + 1e-12
            for other in neighbours:
                c = part[other]
                joined = (inside[c] + 2 * towards[c] + loop) / (volume[c] + size)
                gain = joined - inside[c] / volume[c]
                if c != current and gain > best:
                    chosen = c
                    best = gain
            inside[current] = without
            volume[current] = volume[current] - size
            inside[chosen] += 2 * towards[chosen] + loop
            volume[chosen] += size
            for other in neighbours:
                towards[part[other]] = 0
            part[node] = chosen
