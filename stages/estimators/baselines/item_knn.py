"""Item-kNN: the cosine between two items' sets of boards (Deshpande and Karypis 2004)."""

from graphmill.estimators.baselines.given import Given, Solution, scaled_rows
from graphmill.graph.affinity import Affinity
from graphmill.settings.model import MethodSettings


class Settings(MethodSettings):
    tasks = ("recommend",)


def solve(settings: Settings, given: Given) -> Solution:
    unit = scaled_rows(given.adjacency(), 0.5)
    return Affinity([unit, unit.T.tocsr()])
