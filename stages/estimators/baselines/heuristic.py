"""The base of the baselines that score a pair of nodes by a formula on the adjacency matrix."""

from abc import abstractmethod

import numpy as np
import torch
from scipy import sparse

from ...graph.view import View
from ...ranking.products import ProductScorer
from ...tasks.base import BaseTask, Outputs
from ..base import BaseEstimator, State


class Heuristic(BaseEstimator):
    scorer_class = ProductScorer

    def fit(self, task: BaseTask, evaluation: View) -> None:
        """There is nothing to learn."""

    def predict(self, view: View, nodes: np.ndarray) -> Outputs:
        return Outputs(torch.empty(len(nodes), 0), scorer=self.scorer_class(self.factors(view)))

    @abstractmethod
    def factors(self, view: View) -> list[sparse.csr_array]:
        """Return matrices whose (n, n) product holds the score of each pair."""


class PathCount(Heuristic):
    """Weighted path counts: common neighbours, Adamic-Adar and resource allocation.

    Paths have length two, or three in a bipartite graph. A path's weight is the product of the
    weights of its inner nodes.
    """

    @abstractmethod
    def node_weights(self, degrees: np.ndarray) -> np.ndarray:
        """Compute each node's weight from its degree."""

    def fit(self, task: BaseTask, evaluation: View) -> None:
        source_range, target_range = task.metadata.ends
        self.state = State(metadata={"hops": 2 if source_range == target_range else 3})

    def factors(self, view: View) -> list[sparse.csr_array]:
        neighbours = view.edges.neighbours
        weighted_edges = sparse.diags_array(self.node_weights(neighbours.sum(axis=1))) @ neighbours
        return [neighbours, *[weighted_edges] * (self.state.metadata["hops"] - 1)]
