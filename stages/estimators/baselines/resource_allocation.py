"""Resource allocation: Σ 1 / d_w over the common neighbours w (Zhou et al. 2009)."""

import numpy as np

from ...settings.model import EstimatorSettings
from .heuristic import PathCount


class Settings(EstimatorSettings):
    tasks = ("link",)


class Estimator(PathCount):
    def node_weights(self, degrees: np.ndarray) -> np.ndarray:
        return 1 / degrees.clip(1)
