"""The base of the baselines that score a pair of nodes by a formula on the adjacency matrix."""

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
        """Return matrices whose (n, n) product holds the score of each pair."""


class PathCount(Heuristic):
    """Sums over the paths between two nodes: of length two or, between two node types, three.

    A path counts as the product of the weights of its inner nodes.
    """

    @abstractmethod
    def node_weights(self, degrees: np.ndarray) -> np.ndarray:
        """Compute each node's weight from its degree."""

    def fit(self, task: BaseTask, evaluation: View) -> None:
        sources, targets = task.metadata.ends
        self.state = State(metadata={"hops": 2 if sources == targets else 3})

    def factors(self, view: View) -> list[sparse.csr_array]:
        neighbours = view.edges.neighbours
        weighted = sparse.diags_array(self.node_weights(neighbours.sum(axis=1))) @ neighbours
        return [neighbours, *[weighted] * (self.state.metadata["hops"] - 1)]
