"""Popularity: every query ranks the items by their degree."""

import numpy as np
from scipy import sparse

from ...graph.view import View
from ...ranking.products import PopularityScorer
from ...settings.model import EstimatorSettings
from ...tasks.base import BaseTask
from ..base import State
from .heuristic import Heuristic


class Settings(EstimatorSettings):
    tasks = ("recommend", "link")


class Estimator(Heuristic):
    """Scores a pair (u, v) by the degree d(v) or, if it is undirected, by d(u) d(v)."""

    scorer_class = PopularityScorer

    def fit(self, task: BaseTask, evaluation: View) -> None:
        source_range, target_range = task.metadata.ends
        symmetric = task.metadata.symmetric and source_range == target_range
        self.state = State(metadata={"symmetric": symmetric})

    def factors(self, view: View) -> list[sparse.csr_array]:
        degrees = view.edges.neighbours.sum(axis=0)
        source_factor = degrees if self.state.metadata.get("symmetric") else np.ones_like(degrees)
        return [sparse.csr_array(source_factor[:, None]), sparse.csr_array(degrees[None])]
