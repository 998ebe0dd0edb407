"""Balanced parts with few edges between them, by Metis (Karypis and Kumar 1998)."""

import numpy as np
import pymetis
from scipy import sparse

from graphmill.graph.view import View
from graphmill.preprocess.partition import partition

# Direct k-way partitioning is faster, but leaves parts empty when they are smaller than this.
SMALL_PART = 32


def compute(view: View, parts: int | None) -> np.ndarray:
    return partition(view, parts, divide)


def divide(matrix: sparse.csr_array, parts: int) -> np.ndarray:
    index = pymetis.zero_copy_dtype()
    adjacency = pymetis.CSRAdjacency(matrix.indptr.astype(index), matrix.indices.astype(index))
    recursive = matrix.shape[0] < SMALL_PART * parts
    found = pymetis.part_graph(
        parts, adjacency, recursive=recursive, options=pymetis.Options(seed=1)
    )
    return np.asarray(found.vertex_part)
