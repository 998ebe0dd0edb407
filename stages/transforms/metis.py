"""METIS: balanced partitioning with a small edge cut (Karypis and Kumar 1998)."""

import logging
import math

import numpy as np
import pymetis
from scipy import sparse

from ..graph.view import View
from ..ops.cpu.order import propagate_labels
from .coarsening import coarsen
from .partition import partition

# Direct k-way partitioning is faster, but leaves parts empty when they are smaller than this.
SMALL_PART = 32
# METIS needs about 100 bytes per directed edge, and with many parts its time outgrows n log n.
MAX_EDGES = 2**22
REFINING_ROUNDS = 3
IMBALANCE = 1.1

log = logging.getLogger(__name__)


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
