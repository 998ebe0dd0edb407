"""The interface between boosted trees and the tables of features that they learn from."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Self, cast

import numpy as np
import torch
from torch import Tensor, nn

from ...graph.record import Role
from ...graph.view import View
from ...storage.artifact import Arrays, select_group
from ...tasks.base import BaseTask, Outputs
from ...tasks.labelled import LabelledTask
from ..base import State

# Maps (k, columns) feature rows to (k, outputs). With `torch.from_numpy`, the outputs are the rows.
RowModel = Callable[[np.ndarray], Tensor]


class Examples(NamedTuple):
    rows: np.ndarray  # (k, columns)
    labels: np.ndarray
    weights: np.ndarray | None = None


class FeatureTable(ABC):
    """Computes a row of features for each example of a task.

    `settings` are those of the model `trees`, and `arrays` the group `table` of its state.
    """

    def __init__(self, settings: Any, arrays: Arrays) -> None:
        self.settings = settings
        self.arrays = arrays

    @staticmethod
    @abstractmethod
    def supports(task: BaseTask) -> bool: ...

    @staticmethod
    @abstractmethod
    def fit(task: BaseTask, settings: Any) -> State:
        """Learn the table's parameters on the training view."""

    @staticmethod
    @abstractmethod
    def can_load(state: State) -> bool: ...

    @classmethod
    def load(cls, settings: Any, state: State, cached_views: Sequence[View] = ()) -> Self:
        return cls(settings, select_group("table", state.arrays))

    @abstractmethod
    def examples(self, task: BaseTask, evaluation: View | None, seed: int) -> Iterator[Examples]:
        """Yield the training examples and then, given `evaluation`, the validation examples."""

    @abstractmethod
    def outputs(self, view: View, nodes: np.ndarray, model: RowModel) -> Outputs:
        """Return what `BaseEstimator.predict` returns, with `model` applied to the rows."""

    def decoder(self, model: RowModel) -> nn.Module | None:
        """Return the module that pools nodes' rows into examples' rows and applies `model`."""
        return None


class LabelledTable(FeatureTable):
    """A table for the examples of a `LabelledTask`, which has a row for each node of a view."""

    @abstractmethod
    def rows(self, view: View, nodes: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield indices into `nodes` with their float32 rows, in chunks that bound the memory."""

    def examples(self, task: BaseTask, evaluation: View | None, seed: int) -> Iterator[Examples]:
        sample = cast(LabelledTask, task).subsampled(self.settings.examples)
        for view, role in ((task.input.view, Role.TRAIN), (evaluation, Role.VALIDATION)):
            if view:
                outputs = self.outputs(view, sample.nodes(role), torch.from_numpy)
                rows, labels = sample.examples(outputs, role)
                yield Examples(rows.numpy(), labels)

    def outputs(self, view: View, nodes: np.ndarray, model: RowModel) -> Outputs:
        vectors = None
        for indices, rows in self.rows(view, nodes):
            chunk = model(rows)
            vectors = chunk.new_empty(len(nodes), chunk.shape[1]) if vectors is None else vectors
            vectors[indices] = chunk
        return Outputs(cast(Tensor, vectors))
