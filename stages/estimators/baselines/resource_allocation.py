"""Resource allocation: Σ 1 / d_w over the common neighbours w (Zhou et al. 2009)."""

import numpy as np

from graphmill.estimators.baselines.heuristic import PathCount
from graphmill.settings.model import EstimatorSettings


class Settings(EstimatorSettings):
    tasks = ("link",)


class Estimator(PathCount):
    def worth(self, degrees: np.ndarray) -> np.ndarray:
        return 1 / degrees.clip(1)
