"""Graclus: multilevel partitioning that minimises the normalised cut (Dhillon et al. 2007).

The graph is coarsened by matching until it is small, and METIS partitions that. While uncoarsening,
single nodes move wherever that raises Σ_c links(c, c) / volume(c), which is incremental weighted
kernel k-means. Unlike in METIS, the parts need not be balanced.
"""

import numpy as np
from scipy import sparse

from ..graph.view import View
from ..ops.cpu.jit import kernel
from . import metis
from .partition import partition

COARSEST_PER_PART = 20
MAX_COARSENING_RATIO = 0.95  # stars and isolated nodes cannot be matched, so coarsening stalls
SWEEPS = 10

# indptr, indices, edge weights and node volumes (weighted degrees).
WeightedGraph = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


def compute(view: View, parts: int | None) -> np.ndarray:
    return partition(view, parts, lambda matrix, count: _divide(matrix.astype(np.float64), count))


def _divide(matrix: sparse.csr_array, parts: int) -> np.ndarray:
    """Return each node's part. The diagonal of `matrix` holds the edges inside coarse nodes."""
    count = matrix.shape[0]
    volumes = matrix.sum(axis=1)
    csr = (matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), matrix.data, volumes)
    merged = _match(csr, np.random.default_rng(0).permutation(count))
    if count > COARSEST_PER_PART * parts and merged.max() < MAX_COARSENING_RATIO * count:
        merge = sparse.csr_array((np.ones(count), (np.arange(count), merged)))
        assignment = _divide(sparse.csr_array(merge.T @ matrix @ merge), parts)[merged]
    else:
        upper = sparse.triu(matrix, 1)
        assignment = metis.divide(sparse.csr_array(upper + upper.T), parts).astype(np.int64)
    _refine(csr, assignment, parts)
    return assignment


@kernel
def _match(graph: WeightedGraph, order: np.ndarray) -> np.ndarray:
    """Match nodes greedily by the highest w / d_u + w / d_v, and return their coarse node ids."""
    indptr, indices, links, volumes = graph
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
def _refine(graph: WeightedGraph, part: np.ndarray, parts: int) -> None:
    """Move single nodes to the adjacent part with the largest gain. Updates `part` in place."""
    indptr, indices, links, volumes = graph
    internal = np.zeros(parts)
    volume = np.zeros(parts)
    links_to = np.zeros(parts)
    for node, current in enumerate(part):
        volume[current] += volumes[node]
        for edge in range(indptr[node], indptr[node + 1]):
            internal[current] += links[edge] * (part[indices[edge]] == current)
    for _ in range(SWEEPS):
        for node in range(len(part)):
            current = part[node]
            size = volumes[node]
            loop = 0.0
            if size == 0 or volume[current] == size:
                continue
            neighbours = indices[indptr[node] : indptr[node + 1]]
            for position, other in enumerate(neighbours):
                if other == node:
                    loop = links[indptr[node] + position]
                else:
                    links_to[part[other]] += links[indptr[node] + position]
            remaining = internal[current] - 2 * links_to[current] - loop
            chosen = current
            loss = internal[current] / volume[current] - remaining / (volume[current] - size)
            best = loss + 1e-12
            for other in neighbours:
                c = part[other]
                joined = (internal[c] + 2 * links_to[c] + loop) / (volume[c] + size)
                gain = joined - internal[c] / volume[c]
                if c != current and gain > best:
                    chosen = c
                    best = gain
            internal[current] = remaining
            volume[current] = volume[current] - size
            internal[chosen] += 2 * links_to[chosen] + loop
            volume[chosen] += size
            for other in neighbours:
                links_to[part[other]] = 0
            part[node] = chosen
