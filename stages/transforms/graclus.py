"""Graclus: multilevel partitioning that minimises the normalised cut (Dhillon et al. 2007).

The graph is coarsened by matching until it is small, and METIS partitions that. While uncoarsening,
single nodes move wherever that raises Σ_c (edge weight within part c) / volume(c), which is
incremental weighted kernel k-means. Unlike in METIS, the parts need not be balanced.
"""

import numpy as np
from scipy import sparse

from ..graph.view import View
from ..ops.cpu.jit import kernel
from . import metis
from .partition import partition

COARSEST_PER_PART = 20
MAX_COARSENING_RATIO = 0.95  # stars and isolated nodes cannot be matched, so coarsening stalls
N_SWEEPS = 10

# indptr, indices, edge weights and node volumes (weighted degrees).
WeightedGraph = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


def compute(view: View, parts: int | None) -> np.ndarray:
    return partition(view, parts, lambda matrix, k: _divide(matrix.astype(np.float64), k))


def _divide(matrix: sparse.csr_array, n_parts: int) -> np.ndarray:
    """Return each node's part. The diagonal of `matrix` holds the edges inside coarse nodes."""
    n_nodes = matrix.shape[0]
    volumes = matrix.sum(axis=1)
    csr = (matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), matrix.data, volumes)
    coarse_ids = _match(csr, np.random.default_rng(0).permutation(n_nodes))
    if n_nodes > COARSEST_PER_PART * n_parts and coarse_ids.max() < MAX_COARSENING_RATIO * n_nodes:
        merge = sparse.csr_array((np.ones(n_nodes), (np.arange(n_nodes), coarse_ids)))
        assignment = _divide(sparse.csr_array(merge.T @ matrix @ merge), n_parts)[coarse_ids]
    else:
        upper = sparse.triu(matrix, 1)
        assignment = metis.divide(sparse.csr_array(upper + upper.T), n_parts).astype(np.int64)
    _refine(csr, assignment, n_parts)
    return assignment


@kernel
def _match(graph: WeightedGraph, order: np.ndarray) -> np.ndarray:
    """Match nodes greedily by the highest w / d_u + w / d_v, and return their coarse node ids."""
    indptr, indices, weights, volumes = graph
    coarse_ids = np.full(len(order), -1)
    n_coarse = 0
    for node in order:
        if coarse_ids[node] < 0:
            partner = node
            best_affinity = 0.0
            for edge in range(indptr[node], indptr[node + 1]):
                other = indices[edge]
                affinity = weights[edge] / volumes[node] + weights[edge] / volumes[other]
                if coarse_ids[other] < 0 and other != node and affinity > best_affinity:
                    partner = other
                    best_affinity = affinity
            coarse_ids[node] = coarse_ids[partner] = n_coarse
            n_coarse += 1
    return coarse_ids


@kernel
def _refine(graph: WeightedGraph, part: np.ndarray, n_parts: int) -> None:
    """Move single nodes to the adjacent part with the largest gain. Updates `part` in place."""
    indptr, indices, weights, volumes = graph
    internal = np.zeros(n_parts)
    volume = np.zeros(n_parts)
    weight_to = np.zeros(n_parts)
    for node, old_part in enumerate(part):
        volume[old_part] += volumes[node]
        for edge in range(indptr[node], indptr[node + 1]):
            internal[old_part] += weights[edge] * (part[indices[edge]] == old_part)
    for _ in range(N_SWEEPS):
        for node in range(len(part)):
            old_part = part[node]
            degree = volumes[node]
            loop_weight = 0.0
            if degree == 0 or volume[old_part] == degree:
                continue
            neighbours = indices[indptr[node] : indptr[node + 1]]
            for position, other in enumerate(neighbours):
                if other == node:
                    loop_weight = weights[indptr[node] + position]
                else:
                    weight_to[part[other]] += weights[indptr[node] + position]
            remaining = internal[old_part] - 2 * weight_to[old_part] - loop_weight
            best_part = old_part
            loss = internal[old_part] / volume[old_part] - remaining / (volume[old_part] - degree)
            best_gain = loss + 1e-12
            for other in neighbours:
                c = part[other]
                joined = (internal[c] + 2 * weight_to[c] + loop_weight) / (volume[c] + degree)
                gain = joined - internal[c] / volume[c]
                if c != old_part and gain > best_gain:
                    best_part = c
                    best_gain = gain
            internal[old_part] = remaining
            volume[old_part] = volume[old_part] - degree
            internal[best_part] += 2 * weight_to[best_part] + loop_weight
            volume[best_part] += degree
            for other in neighbours:
                weight_to[part[other]] = 0
            part[node] = best_part
