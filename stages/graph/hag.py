"""A hierarchically aggregated computation graph (Jia et al. 2020)."""

from typing import NamedTuple

import numpy as np


class Hag(NamedTuple):
    """A wiring as it is stored.

    `levels` holds the offsets of groups of rows that read only earlier groups; the last group is
    the nodes.
    """

    indptr: np.ndarray
    indices: np.ndarray
    levels: np.ndarray

    @property
    def intermediates(self) -> int:
        return int(self.levels[-2])
