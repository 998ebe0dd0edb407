"""The number of common neighbours or, in a bipartite graph, of paths of length three."""

import numpy as np

from ...settings.model import EstimatorSettings
from .heuristic import PathCount


class Settings(EstimatorSettings):
    tasks = ("link",)


class Estimator(PathCount):
    def node_weights(self, degrees: np.ndarray) -> np.ndarray:
        return np.ones_like(degrees)
