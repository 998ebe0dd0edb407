"""Adamic and Adar's (2003) index: Σ 1 / log d_w over the common neighbours w."""

import numpy as np

from ...settings.model import EstimatorSettings
from .heuristic import PathCount


class Settings(EstimatorSettings):
    tasks = ("link",)


class Estimator(PathCount):
    def node_weights(self, degrees: np.ndarray) -> np.ndarray:
        return 1 / np.log(degrees.clip(2))
