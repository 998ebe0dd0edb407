"""Neighbour aggregation of numpy feature matrices. An isolated node gets zeros."""

import numpy as np
import torch

from ..graph.record import Adjacency
from ..sampling.block import Operator
from ..sampling.expansion import whole_block


class Neighbourhoods:
    """Aggregators over one graph. Each maps features (n, f) to (n, f) float32."""

    def __init__(self, edges: Adjacency) -> None:
        self.edges = edges
        self._block = whole_block(edges)

    def mean(self, x: np.ndarray) -> np.ndarray:
        """Compute D⁻¹ A x."""
        return self._block.aggregate(Operator("mean"), _tensor(x)).numpy()

    def symmetric(self, x: np.ndarray) -> np.ndarray:
        """Compute D^-½ A D^-½ x."""
        return self._block.aggregate(Operator("symmetric"), _tensor(x)).numpy()

    def sum(self, x: np.ndarray) -> np.ndarray:
        """Compute A x."""
        return self._block.aggregate(Operator("sum"), _tensor(x)).numpy()

    def maximum(self, x: np.ndarray) -> np.ndarray:
        return self._block.maximum(_tensor(x)).numpy()

    def minimum(self, x: np.ndarray) -> np.ndarray:
        return -self.maximum(-x)

    def deviation(self, x: np.ndarray) -> np.ndarray:
        return np.sqrt(np.maximum(self.mean(x**2) - self.mean(x) ** 2, 0))


def _tensor(x: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(np.ascontiguousarray(x, np.float32))
