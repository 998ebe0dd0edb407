"""Popularity: every query ranks the items by their degree."""

import numpy as np

from ...graph.view import View
from ...ranking.products import PopularityScorer
from ...settings.model import EstimatorSettings
from ...tasks.base import BaseTask
from ..base import State
from .heuristic import Heuristic


class Settings(EstimatorSettings):
    tasks = ("recommend", "link")


class Estimator(Heuristic):
    def fit(self, task: BaseTask, evaluation: View) -> None:
        source_range, target_range = task.metadata.ends
        symmetric = task.metadata.symmetric and source_range == target_range
        self.state = State(metadata={"symmetric": symmetric})

    def scorer(self, view: View) -> PopularityScorer:
        degrees = np.diff(view.edges.neighbours.indptr)
        return PopularityScorer(degrees, self.state.metadata.get("symmetric", False))
