"""The exact probability that an item-user-item random walk from one item ends at the other."""

from ...graph.scaling import scaled_rows
from ...graph.view import View
from ...ranking.products import ProductScorer
from ...settings.model import EstimatorSettings
from .heuristic import Heuristic


class Settings(EstimatorSettings):
    tasks = ("recommend",)


class Estimator(Heuristic):
    def scorer(self, view: View) -> ProductScorer:
        return ProductScorer([scaled_rows(view.edges.to_scipy(), 1)] * 2)
