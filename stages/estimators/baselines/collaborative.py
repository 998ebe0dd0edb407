"""What the estimators share that solve for a model of who likes what, and nothing else."""

import time
from abc import abstractmethod
from collections.abc import Iterator
from copy import copy
from typing import Self, cast

import numpy as np
from scipy import sparse

from ...graph.record import Role
from ...graph.view import View
from ...storage.artifact import Arrays
from ...tasks.base import BaseTask
from ...tasks.histories import HistoryTask
from ..base import BaseEstimator, State


class Collaborative(BaseEstimator):
    """It tries each of `settings.penalties`, and keeps the one with the best validation score."""

    knows_nodes = True

    @abstractmethod
    def solved(self, liking: sparse.csr_array, penalties: list[float]) -> Iterator[Arrays]:
        """The arrays of a state for each penalty, from the (users, items) preferences."""

    def fit(self, task: BaseTask, evaluation: View) -> None:
        metadata = {"ends": task.metadata.ends}
        self.state = State(metadata=metadata)
        penalties = self.settings.penalties
        everyone = np.arange(evaluation.edges.node_count)
        tried = []
        solutions = self.solved(self._liking(task, task.split.roles == Role.TRAIN), penalties)
        for penalty, arrays in zip(penalties, solutions, strict=True):
            self.state = State(arrays, metadata | {"penalty": penalty})
            tried.append((task.validate(self.predict(evaluation, everyone))[1], self.state))
            tried = [max(tried, key=lambda pair: pair[0])]
            if time.time() > self.context.deadline:
                break
        self.state = tried[0][1]

    def updated(self, task: BaseTask, view: View) -> Self:
        liking = self._liking(task, np.ones(len(task.split.roles), bool))
        estimator = copy(self)
        (arrays,) = self.solved(liking, [self.state.metadata["penalty"]])
        estimator.state = State(arrays, self.state.metadata)
        return estimator

    @property
    def ends(self) -> list[range]:
        """The users and the items."""
        return [range(*end) for end in self.state.metadata["ends"]]

    def _liking(self, task: BaseTask, rows: np.ndarray) -> sparse.csr_array:
        """(users, items), from the rows of a mask."""
        users, items = self.ends
        matrix = cast(HistoryTask, task).preferences(rows)
        return matrix[users.start : users.stop, items.start : items.stop]
