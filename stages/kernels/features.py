"""Fetching the input rows of a batch."""

from dataclasses import dataclass

import numpy as np
import torch

from graphmill.graph.record import FeatureMatrix
from graphmill.graph.scaling import unit_rows
from graphmill.kernels.pattern import Pattern
from graphmill.kernels.sparse import Rows, SparseMatrix


@dataclass(frozen=True)
class Features:
    """An (n, f) matrix, which may stay on disk. Rows are scaled as they are read."""

    matrix: FeatureMatrix
    unit: bool
    device: torch.device

    def rows(self, nodes: np.ndarray) -> Rows:
        """(len(nodes), f) on the device, sparse if the matrix is."""
        chosen = unit_rows(self.matrix[nodes]) if self.unit else self.matrix[nodes]
        if isinstance(chosen, np.ndarray):
            return torch.from_numpy(chosen).to(self.device)
        indptr, indices = (
            chosen.indptr.astype(np.int64),
            chosen.indices.astype(np.int32, copy=False),
        )
        values = torch.from_numpy(chosen.data).to(self.device)
        return SparseMatrix(Pattern(indptr, indices, chosen.shape[1]), values)
