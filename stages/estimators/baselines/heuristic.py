"""The base of the baselines that score a pair of nodes by a formula on the adjacency matrix."""

from abc import abstractmethod

import numpy as np
import torch

from ...graph.view import View
from ...ranking.path_counts import PathCountScorer
from ...ranking.scorer import Scorer
from ...tasks.base import BaseTask, Outputs
from ..base import BaseEstimator, State


class Heuristic(BaseEstimator):
    is_local = True

    def fit(self, task: BaseTask, evaluation: View) -> None:
        """There is nothing to learn."""

    def predict(self, view: View, nodes: np.ndarray) -> Outputs:
        return Outputs(torch.empty(len(nodes), 0), scorer=None if view.halo else self.scorer(view))

    @abstractmethod
    def scorer(self, view: View) -> Scorer: ...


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

    def scorer(self, view: View) -> Scorer:
        return PathCountScorer(
            view.edges.neighbours, self.node_weights, self.state.metadata["hops"]
        )
