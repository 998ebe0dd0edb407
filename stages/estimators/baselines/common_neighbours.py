"""The number of neighbours that two nodes share. Between two types, the paths of three edges."""

from scipy import sparse

from graphmill.estimators.base import State
from graphmill.estimators.baselines.heuristic import Heuristic, binary_adjacency
from graphmill.graph.view import View
from graphmill.settings.model import EstimatorSettings
from graphmill.tasks.base import BaseTask


class Settings(EstimatorSettings):
    tasks = ("link",)


class Estimator(Heuristic):
    def fit(self, task: BaseTask, evaluation: View) -> None:
        sources, targets = task.metadata.ends
        self.state = State(metadata={"hops": 2 if sources == targets else 3})

    def factors(self, view: View) -> list[sparse.csr_array]:
        return [binary_adjacency(view)] * self.state.metadata["hops"]
