"""METIS: balanced partitioning with a small edge cut (Karypis and Kumar 1998).

A graph that is too large to partition directly is first coarsened by label propagation.
"""

import logging
import math

import numpy as np
import pymetis
from scipy import sparse

from ..graph.view import View
from ..ops.cpu.jit import kernel
from ..ops.cpu.order import ROUNDS, propagate_labels
from .partition import partition

# Direct k-way partitioning is faster, but leaves parts empty when they are smaller than this.
SMALL_PART = 32
# METIS needs about 100 bytes per directed edge, and with many parts its time outgrows n log n.
MAX_EDGES = 2**22
REFINING_ROUNDS = 3
IMBALANCE = 1.1

log = logging.getLogger(__name__)
# A coarse node holds at most this fraction of a part, so that the parts can still be balanced.
MAX_PART_FRACTION = 1 / 8
# Random edges do not merge under coarsening, so a coarse node keeps only this many of its heaviest.
MAX_LINKS = 32


def compute(view: View, parts: int | None) -> np.ndarray:
    return partition(view, parts, divide)


def divide(matrix: sparse.csr_array, parts: int) -> np.ndarray:
    if matrix.nnz <= MAX_EDGES:
        return _metis(matrix, parts)
    csr = (matrix.indptr.astype(np.int64, copy=False), matrix.indices.astype(np.int32, copy=False))
    links, sizes, merged = coarsen(*csr, parts)
    note = "%d directed edges are too many for Metis, so the graph was coarsened to %d nodes"
    log.info(note, matrix.nnz, len(sizes))
    if len(sizes) <= parts:
        return merged
    assignment = _metis(links, parts, vweights=sizes, eweights=links.data).astype(np.int32)[merged]
    # Refine: single nodes move to their neighbours' most frequent part, if it has room.
    max_size = math.ceil(IMBALANCE * len(assignment) / parts)
    propagate_labels(*csr, assignment, REFINING_ROUNDS, max_size)
    return assignment


def _metis(matrix: sparse.csr_array, parts: int, **weights: np.ndarray) -> np.ndarray:
    index = pymetis.zero_copy_dtype()
    result = pymetis.part_graph(
        parts,
        pymetis.CSRAdjacency(matrix.indptr.astype(index), matrix.indices.astype(index)),
        recursive=matrix.shape[0] < SMALL_PART * parts,
        options=pymetis.Options(seed=1),
        **{name: array.astype(index) for name, array in weights.items()},
    )
    return np.asarray(result.vertex_part)


def coarsen(
    indptr: np.ndarray, indices: np.ndarray, parts: int
) -> tuple[sparse.csr_array, np.ndarray, np.ndarray]:
    """Merge nodes into k groups. Returns (k, k) edge counts, (k,) sizes and (n,) group ids."""
    max_size = max(2, int(MAX_PART_FRACTION * (len(indptr) - 1) / parts))
    groups = np.arange(len(indptr) - 1, dtype=np.int32)
    propagate_labels(indptr, indices, groups, ROUNDS, max_size)
    _, merged, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    members = np.argsort(merged, kind="stable")
    bounds = np.r_[0, np.cumsum(sizes)]
    heaviest = _heaviest_links(
        (indptr, indices), merged.astype(np.int32), members, bounds, MAX_LINKS
    )
    links = sparse.csr_array(heaviest, shape=(len(sizes), len(sizes)))
    return sparse.csr_array(links.maximum(links.T)), sizes, merged


@kernel
def _heaviest_links(
    csr: tuple, merged: np.ndarray, members: np.ndarray, bounds: np.ndarray, max_links: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the CSR (values, indices, indptr) of each group's heaviest edges to other groups."""
    indptr, indices = csr
    count = len(bounds) - 1
    capacity = min(count * max_links, len(indices))
    weights = np.empty(capacity, np.int64)
    others = np.empty(capacity, np.int32)
    offsets = np.zeros(count + 1, np.int64)
    edge_counts = np.zeros(count, np.int64)
    adjacent = np.empty(count, np.int32)
    for group in range(count):
        distinct = 0
        for node in members[bounds[group] : bounds[group + 1]]:
            for source in indices[indptr[node] : indptr[node + 1]]:
                other = merged[source]
                if other != group:
                    adjacent[distinct] = other
                    distinct += edge_counts[other] == 0
                    edge_counts[other] += 1
        ranked = np.argsort(-edge_counts[adjacent[:distinct]], kind="mergesort")
        heaviest = adjacent[ranked[:max_links]]
        offsets[group + 1] = offsets[group] + len(heaviest)
        for position, other in enumerate(heaviest):
            others[offsets[group] + position] = other
            weights[offsets[group] + position] = edge_counts[other]
        for other in adjacent[:distinct]:
            edge_counts[other] = 0
    return weights[: offsets[-1]], others[: offsets[-1]], offsets
