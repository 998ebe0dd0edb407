"""Item-kNN: the cosine similarity between two items' sets of users (Deshpande and Karypis 2004)."""

from scipy import sparse

from ...graph.scaling import scaled_rows
from ...graph.view import View
from ...settings.model import EstimatorSettings
from .heuristic import Heuristic


class Settings(EstimatorSettings):
    tasks = ("recommend",)


class Estimator(Heuristic):
    def factors(self, view: View) -> list[sparse.csr_array]:
        unit_rows = scaled_rows(view.edges.neighbours, 0.5)
        return [unit_rows, unit_rows.T.tocsr()]
