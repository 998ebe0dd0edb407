"""A hierarchically aggregated computation graph (Jia et al. 2020)."""

from typing import NamedTuple

import numpy as np


class Hag(NamedTuple):
    """A HAG in CSR form, in which each row lists the rows that it aggregates.

    `levels` has the offsets of groups of rows that read only earlier groups. The last group is the
    graph's nodes, and the others are intermediate aggregates.
    """

    indptr: np.ndarray
    indices: np.ndarray
    levels: np.ndarray

    @property
    def intermediates(self) -> int:
        return int(self.levels[-2])
