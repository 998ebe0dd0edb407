"""`GraphBuilder`: the one path from tables to a graph, for training and for prediction."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Generic, TypeVar

from ..graph.record import Graph
from .dataset import Dataset

Built = TypeVar("Built")


@dataclass(frozen=True)
class GraphBuilder(ABC, Generic[Built]):
    """Builds graphs with the node types, relations and fitted encoders of its `template`.

    The template defines the graph's schema; a saved model's training graph is one. `fit_transform`
    fits an empty template on a data set, and then adds the rows by the same code as `transform`.
    """

    template: Graph

    @classmethod
    @abstractmethod
    def fit_transform(cls, dataset: Dataset) -> Graph:
        """Build a training graph, with its labels."""

    @abstractmethod
    def transform(self, dataset: Dataset, base: Graph | None = None) -> Built:
        """Build a graph of new tables, on their own or added to `base`, the stored graph."""
