"""The 1-WL test, which bounds what message passing can tell apart (Xu et al. 2019)."""

import numpy as np
import torch

from ...graph.view import View
from ...ops.cpu.refinement import node_colours
from ...settings.model import EstimatorSettings
from ...tasks.base import BaseTask, Outputs
from ..base import BaseEstimator

WIDTH = 16


class Settings(EstimatorSettings):
    tasks = ("separate",)


class Estimator(BaseEstimator):
    def fit(self, task: BaseTask, evaluation: View) -> None:
        """There is nothing to learn."""

    def predict(self, view: View, nodes: np.ndarray) -> Outputs:
        """Give each colour a random vector, so that a sum over nodes identifies the multiset."""
        colours = node_colours(view.edges, view.features)
        random = np.random.default_rng(self.context.seed)
        # Sums of integers are exact in any order.
        vectors = random.integers(-100, 101, (colours.max() + 1, WIDTH)).astype(np.float32)
        return Outputs(torch.from_numpy(vectors[colours[nodes]]))
