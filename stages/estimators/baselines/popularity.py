"""The same ranking for everyone: each node by its number of edges."""

import numpy as np
from scipy import sparse

from graphmill.estimators.baselines.given import Given, Solution
from graphmill.graph.affinity import Affinity
from graphmill.settings.model import MethodSettings


class Settings(MethodSettings):
    tasks = ("recommend", "link")


def solve(settings: Settings, given: Given) -> Solution:
    degrees = given.adjacency().sum(axis=0)
    return Affinity(
        [sparse.csr_array(np.ones_like(degrees)[:, None]), sparse.csr_array(degrees[None])]
    )
