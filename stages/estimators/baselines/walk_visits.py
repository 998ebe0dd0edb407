"""Walks alone: the exact chance that an item-board-item walk from one item ends at the other."""

from graphmill.estimators.baselines.given import Given, Solution, scaled_rows
from graphmill.graph.affinity import Affinity
from graphmill.settings.model import MethodSettings


class Settings(MethodSettings):
    tasks = ("recommend",)


def solve(settings: Settings, given: Given) -> Solution:
    return Affinity([scaled_rows(given.view.edges.to_scipy(), 1)] * 2)
