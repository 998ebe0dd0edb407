"""Walks alone: the exact chance that an item-user-item walk from one item ends at the other."""

from scipy import sparse

from graphmill.estimators.baselines.heuristic import Heuristic
from graphmill.graph.scaling import scaled_rows
from graphmill.graph.view import View
from graphmill.settings.model import EstimatorSettings


class Settings(EstimatorSettings):
    tasks = ("recommend",)


class Estimator(Heuristic):
    def factors(self, view: View) -> list[sparse.csr_array]:
        return [scaled_rows(view.edges.to_scipy(), 1)] * 2
