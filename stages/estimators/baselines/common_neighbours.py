"""The number of neighbours that two nodes share. Between two types, the paths of three edges."""

import numpy as np

from ...settings.model import EstimatorSettings
from .heuristic import PathCount


class Settings(EstimatorSettings):
    tasks = ("link",)


class Estimator(PathCount):
    def worth(self, degrees: np.ndarray) -> np.ndarray:
        return np.ones_like(degrees)
