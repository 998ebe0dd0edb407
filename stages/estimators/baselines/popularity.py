"""The same ranking for everyone: each node by its number of edges."""

import numpy as np
from scipy import sparse

from graphmill.estimators.baselines.heuristic import Heuristic, binary_adjacency
from graphmill.graph.view import View
from graphmill.settings.model import MethodSettings


class Settings(MethodSettings):
    tasks = ("recommend", "link")


class Estimator(Heuristic):
    def factors(self, view: View) -> list[sparse.csr_array]:
        degrees = binary_adjacency(view).sum(axis=0)
        return [sparse.csr_array(np.ones_like(degrees)[:, None]), sparse.csr_array(degrees[None])]
