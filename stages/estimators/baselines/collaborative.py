"""What the estimators share that solve for a model of who likes what, and nothing else."""

import time
from abc import abstractmethod
from collections.abc import Iterator
from copy import copy
from typing import Self

import numpy as np
from scipy import sparse

from graphmill.estimators.base import BaseEstimator, State
from graphmill.graph.view import View
from graphmill.ranking.preferences import preferences_in
from graphmill.storage.artifact import Arrays
from graphmill.tasks.base import BaseTask


class Collaborative(BaseEstimator):
    """It tries each of `settings.penalties`, and keeps the one with the best validation score."""

    knows_nodes = True

    @abstractmethod
    def solved(self, liking: sparse.csr_array, penalties: list[float]) -> Iterator[Arrays]:
        """The arrays of a state for each penalty, from the (users, items) preferences."""

    def fit(self, task: BaseTask, evaluation: View) -> None:
        metadata = {"ends": task.metadata.ends, "liked": task.input.settings.liked}
        self.state = State(metadata=metadata)
        penalties = self.settings.penalties
        everyone = np.arange(evaluation.edges.node_count)
        tried = []
        solutions = self.solved(self.liking(task.input.view), penalties)
        for penalty, arrays in zip(penalties, solutions, strict=True):
            self.state = State(arrays, metadata | {"penalty": penalty})
            tried.append((task.validate(self.predict(evaluation, everyone))[1], self.state))
            tried = [max(tried, key=lambda pair: pair[0])]
            if time.time() > self.context.deadline:
                break
        self.state = tried[0][1]

    def updated(self, view: View) -> Self:
        estimator = copy(self)
        (arrays,) = self.solved(self.liking(view), [self.state.metadata["penalty"]])
        estimator.state = State(arrays, self.state.metadata)
        return estimator

    @property
    def ends(self) -> list[range]:
        """The users and the items."""
        return [range(*end) for end in self.state.metadata["ends"]]

    def liking(self, view: View) -> sparse.csr_array:
        """(users, items)."""
        users, items = self.ends
        matrix = preferences_in(view, users, items, self.state.metadata["liked"])
        return matrix[users.start : users.stop, items.start : items.stop]
