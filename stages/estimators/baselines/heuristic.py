"""What the estimators share that score a pair of nodes by a formula on the edges."""

from abc import abstractmethod
from dataclasses import replace

import numpy as np
import torch
from scipy import sparse

from graphmill.estimators.base import BaseEstimator
from graphmill.graph.affinity import Affinity
from graphmill.graph.view import View
from graphmill.tasks.base import BaseTask, Outputs


class Heuristic(BaseEstimator):
    def fit(self, task: BaseTask, evaluation: View) -> None:
        """There is nothing to learn."""

    def predict(self, view: View, nodes: np.ndarray) -> Outputs:
        return Outputs(torch.empty(len(nodes), 0), affinity=Affinity(self.factors(view)))

    @abstractmethod
    def factors(self, view: View) -> list[sparse.csr_array]:
        """Matrices whose product has the score of each pair: (n, n)."""


def binary_adjacency(view: View) -> sparse.csr_array:
    """(n, n), symmetric, with 1 for each edge."""
    matrix = replace(view.edges, weights=None).to_scipy()
    return matrix.maximum(matrix.T) if view.edges.directed else matrix
