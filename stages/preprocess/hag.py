"""The hierarchically aggregated computation graph (HAG) of Jia et al. 2020, as it is stored."""

from typing import NamedTuple

import numpy as np

from graphmill.kernels.jit import kernel
from graphmill.kernels.rows import select_rows


class Hag(NamedTuple):
    """The sums of n nodes by way of k intermediates, as a CSR of k + n rows.

    Row j < k lists what intermediate j adds up, and row k + v what node v does. An index i < n
    is node i, and n + j is intermediate j. `levels` holds the offsets of groups of rows that read
    only earlier groups; the last group is the nodes.
    """

    indptr: np.ndarray
    indices: np.ndarray
    levels: np.ndarray

    @property
    def intermediates(self) -> int:
        return int(self.levels[-2])


def additions(indptr: np.ndarray) -> int:
    """The additions of vectors that summing every row takes."""
    return int(np.maximum(np.diff(indptr) - 1, 0).sum())


def levelled(indptr: np.ndarray, indices: np.ndarray, nodes: int) -> Hag:
    """The HAG of such a CSR in which each intermediate reads only earlier ones."""
    count = len(indptr) - 1 - nodes
    depths = _depths(indptr, indices, nodes, count)
    order = np.argsort(depths, kind="stable")
    renamed = np.arange(nodes + count, dtype=np.int32)
    renamed[nodes + order] = nodes + np.arange(count)
    new_indptr, entries = select_rows(indptr, np.r_[order, count : count + nodes])
    levels = np.r_[0, np.cumsum(np.bincount(depths)), count + nodes]
    return Hag(new_indptr, renamed[indices[entries]], levels)


@kernel
def _depths(indptr: np.ndarray, indices: np.ndarray, nodes: int, count: int) -> np.ndarray:
    depths = np.zeros(count, np.int64)
    for row in range(count):
        for index in indices[indptr[row] : indptr[row + 1]]:
            if index >= nodes:
                depths[row] = max(depths[row], depths[index - nodes] + 1)
    return depths
