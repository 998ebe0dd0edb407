"""Item-kNN: the cosine similarity between two items' sets of users (Deshpande and Karypis 2004)."""

from ...graph.scaling import scaled_rows
from ...graph.view import View
from ...ranking.products import ProductScorer
from ...settings.model import EstimatorSettings
from .heuristic import Heuristic


class Settings(EstimatorSettings):
    tasks = ("recommend",)


class Estimator(Heuristic):
    def scorer(self, view: View) -> ProductScorer:
        unit_rows = scaled_rows(view.edges.neighbours, 0.5)
        return ProductScorer([unit_rows, unit_rows.T])
