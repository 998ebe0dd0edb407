"""The HAG of Jia et al. 2020: an intermediate sums two sources once, for all their consumers."""

import numpy as np

from ..graph.hag import Hag
from ..graph.view import View
from ..ops.cpu.rows import CSRArrays
from .hag import Capacity, build_hag
from .pair_search import Limit, merge_pairs


def compute(view: View, capacity: Capacity, width: int = 0) -> Hag:
    return build_hag(view, search, capacity, width)


def search(edges: CSRArrays, limit: Limit) -> CSRArrays:
    pairs, remaining = merge_pairs(edges, limit, nest=True)
    indptr = np.r_[0 : pairs.size : 2, pairs.size + remaining.indptr]
    return CSRArrays(indptr, np.r_[pairs.ravel(), remaining.indices], remaining.n_columns)
