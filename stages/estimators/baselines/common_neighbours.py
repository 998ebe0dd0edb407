"""The number of neighbours that two nodes share. Between two types, the paths of three edges."""

import numpy as np

from graphmill.estimators.baselines.heuristic import PathCount
from graphmill.settings.model import EstimatorSettings


class Settings(EstimatorSettings):
    tasks = ("link",)


class Estimator(PathCount):
    def worth(self, degrees: np.ndarray) -> np.ndarray:
        return np.ones_like(degrees)
