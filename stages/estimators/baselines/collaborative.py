"""The base of the collaborative filters, which learn from user-item interactions alone."""

import time
from abc import abstractmethod
from collections.abc import Iterator
from copy import copy
from typing import Self, cast

import numpy as np
from scipy import sparse

from ...graph.record import Role
from ...graph.view import View
from ...settings.method import Method
from ...storage.artifact import Arrays
from ...tasks.base import BaseTask
from ...tasks.histories import HistoryTask
from ..base import BaseEstimator, State
from ..cost import Allotment, Profile


class Collaborative(BaseEstimator):
    """Solves for each of `settings.penalties`, and keeps the best by the validation metric."""

    is_transductive = True

    @abstractmethod
    def solve(self, preferences: sparse.csr_array, penalties: list[float]) -> Iterator[Arrays]:
        """Yield the arrays of a state for each penalty, given the (users, items) preferences."""

    @classmethod
    def allot_solves(
        cls, method: Method, profile: Profile, seconds: float, solve_seconds: float
    ) -> Allotment:
        """Add the cost of `solve`, which runs at least once in training, and once in the export."""
        allotment = super().allot(method, profile, seconds)
        export_seconds = allotment.export_seconds + solve_seconds
        return allotment._replace(min_seconds=solve_seconds, export_seconds=export_seconds)

    def fit(self, task: BaseTask, evaluation: View) -> None:
        metadata = {"ends": task.metadata.ends}
        self.state = State(metadata=metadata)  # `_preferences` reads the `ends`
        penalties = self.settings.penalties
        nodes = np.arange(evaluation.edges.n_nodes)
        best: tuple[float, State] | None = None
        solutions = self.solve(self._preferences(task, task.split.roles == Role.TRAIN), penalties)
        for penalty, arrays in zip(penalties, solutions, strict=True):
            self.state = State(arrays, metadata | {"penalty": penalty})
            metric_value = task.validate(self.predict(evaluation, nodes))[1]
            if best is None or metric_value > best[0]:
                best = metric_value, self.state
            if time.time() > self.context.deadline:
                break
        self.state = cast(tuple, best)[1]

    def for_serving(self, task: BaseTask, view: View) -> Self:
        preferences = self._preferences(task, np.ones(len(task.split.roles), bool))
        estimator = copy(self)
        (arrays,) = self.solve(preferences, [self.state.metadata["penalty"]])
        estimator.state = State(arrays, self.state.metadata)
        return estimator

    @property
    def ends(self) -> list[range]:
        """The ranges of node indices of the users and of the items."""
        return [range(*end) for end in self.state.metadata["ends"]]

    def _preferences(self, task: BaseTask, mask: np.ndarray) -> sparse.csr_array:
        """Return the (users, items) preferences from the interactions that the mask selects."""
        users, items = self.ends
        matrix = cast(HistoryTask, task).preferences(mask)
        return matrix[users.start : users.stop, items.start : items.stop]
