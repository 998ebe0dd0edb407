"""The number of neighbours that two nodes share. Between two types, the paths of three edges."""

from graphmill.estimators.baselines.given import Given, Solution
from graphmill.graph.affinity import Affinity
from graphmill.settings.model import MethodSettings


class Settings(MethodSettings):
    tasks = ("link",)


def solve(settings: Settings, given: Given) -> Solution:
    sources, targets = given.task.metadata["ends"]
    return Affinity([given.adjacency()] * (2 if sources == targets else 3))
