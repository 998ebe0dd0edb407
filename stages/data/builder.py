"""`GraphBuilder`: the one path from tables to a graph, for training and for prediction."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from ..encoders.base import FeatureMatrix
from ..graph.encoding import Encoding
from ..graph.record import Graph
from ..io.table import Table, blank_table
from .dataset import Dataset
from .features import encode, stacked

Built = TypeVar("Built")


@dataclass(frozen=True)
class GraphBuilder(ABC, Generic[Built]):
    """Builds graphs with the node types, relations and fitted encoders of its `template`.

    A saved model's training graph is such a template. `fit_transform` makes one without rows from
    a data set, and then adds the rows by the same code as `transform`.
    """

    template: Graph

    @classmethod
    @abstractmethod
    def fit_transform(cls, dataset: Dataset) -> Graph:
        """Build a training graph, with its labels."""

    @abstractmethod
    def transform(self, dataset: Dataset, base: Graph | None = None) -> Built:
        """Build a graph of new tables, on their own or added to a `base` graph."""


def encode_rows(
    table: Table, encoding: Encoding, matrix: FeatureMatrix | None = None
) -> FeatureMatrix:
    """Return the features of a table's rows: the encoded columns, and then any matrix."""
    blocks: Sequence[FeatureMatrix] = [
        np.empty((len(table), 0), np.float32),
        *encode(table, encoding.columns).values(),
        *([] if matrix is None else [matrix]),
    ]
    return stacked(blocks, axis=1)


def blank_row(encoding: Encoding) -> FeatureMatrix:
    """Return the (1, f) features of a node that no table describes."""
    zeros = np.zeros((1, encoding.matrix), np.float32)
    return encode_rows(blank_table(list(encoding.columns)), encoding, zeros)
