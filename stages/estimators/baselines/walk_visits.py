"""The exact probability that an item-user-item random walk from one item ends at the other."""

from scipy import sparse

from ...graph.scaling import scaled_rows
from ...graph.view import View
from ...settings.model import EstimatorSettings
from .heuristic import Heuristic


class Settings(EstimatorSettings):
    tasks = ("recommend",)


class Estimator(Heuristic):
    def factors(self, view: View) -> list[sparse.csr_array]:
        return [scaled_rows(view.edges.to_scipy(), 1)] * 2
