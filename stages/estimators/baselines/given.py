"""What a classical method is given, and what it returns."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from graphmill.graph.affinity import Affinity
from graphmill.graph.view import View
from graphmill.tasks.base import BaseTask, Outputs

# An (n, width) row for each node, such rows with their decoder, or a score for each pair.
Solution = np.ndarray | Outputs | Affinity


class Given(NamedTuple):
    view: View
    task: BaseTask
    seed: int

    def adjacency(self) -> sparse.csr_array:
        """(n, n), symmetric, with 1 for each edge."""
        matrix = self.view.edges.to_scipy()
        matrix = sparse.csr_array(
            (np.ones_like(matrix.data), matrix.indices, matrix.indptr), matrix.shape
        )
        return matrix.maximum(matrix.T) if self.view.edges.directed else matrix


def scaled_rows(matrix: sparse.csr_array, power: float) -> sparse.csr_array:
    """D^-power A, with D the row sums."""
    sums = matrix.sum(axis=1)
    return sparse.csr_array(sparse.diags_array(np.where(sums > 0, sums, 1) ** -power) @ matrix)
