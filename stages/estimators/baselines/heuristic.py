"""What the estimators share that score a pair of nodes by a formula on the edges."""

from abc import abstractmethod

import numpy as np
import torch
from scipy import sparse

from ...graph.view import View
from ...ranking.products import Product
from ...tasks.base import BaseTask, Outputs
from ..base import BaseEstimator, State


class Heuristic(BaseEstimator):
    scorer = Product

    def fit(self, task: BaseTask, evaluation: View) -> None:
        """There is nothing to learn."""

    def predict(self, view: View, nodes: np.ndarray) -> Outputs:
        return Outputs(torch.empty(len(nodes), 0), scorer=self.scorer(self.factors(view)))

    @abstractmethod
    def factors(self, view: View) -> list[sparse.csr_array]:
        """Matrices whose product has the score of each pair: (n, n)."""


class PathCount(Heuristic):
    """A sum over the paths of two edges between a pair, or between two types, of three.

    A path counts as the product of the `worth` of the nodes on its way.
    """

    @abstractmethod
    def worth(self, degrees: np.ndarray) -> np.ndarray:
        """(n,) float32 → (n,)."""

    def fit(self, task: BaseTask, evaluation: View) -> None:
        sources, targets = task.metadata.ends
        self.state = State(metadata={"hops": 2 if sources == targets else 3})

    def factors(self, view: View) -> list[sparse.csr_array]:
        neighbours = view.edges.neighbours
        onward = sparse.diags_array(self.worth(neighbours.sum(axis=1))) @ neighbours
        return [neighbours, *[onward] * (self.state.metadata["hops"] - 1)]
