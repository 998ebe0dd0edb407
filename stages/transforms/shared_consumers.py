"""The transposed HAG: an intermediate sums all the sources that two targets have in common.

It is the construction in the survey of Goel, Shetty and Goel (Eq. 22–25). Only those two nodes
read the intermediate, so no later pair can share it, and intermediates never nest.
"""

import numpy as np

from ..graph.hag import Hag
from ..graph.view import View
from ..ops.cpu.rows import CSRArrays
from .hag import Capacity, build_hag
from .pair_search import Limit, merge_pairs


def compute(view: View, capacity: Capacity, width: int = 0) -> Hag:
    return build_hag(view, search, capacity, width)


def search(edges: CSRArrays, limit: Limit) -> CSRArrays:
    pairs, remaining = merge_pairs(edges.transposed()[0], limit, nest=False)
    n_nodes = edges.n_rows
    n_pairs = len(pairs)
    # Build the transpose: each source's remaining consumers, then each intermediate's two.
    row_of = np.r_[n_pairs : n_pairs + n_nodes, :n_pairs].astype(np.int32)
    indptr = np.r_[remaining.indptr, remaining.indptr[-1] + 2 * np.arange(1, n_pairs + 1)]
    transpose = CSRArrays(
        indptr, row_of[np.r_[remaining.indices, pairs.ravel()]], n_pairs + n_nodes
    )
    return transpose.transposed()[0]
