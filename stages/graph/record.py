"""The graph as every stage sees it."""

from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from scipy import sparse

from graphmill.errors import GraphmillError

FeatureMatrix: TypeAlias = np.ndarray | sparse.csr_array


class Role(IntEnum):
    """What a split does with a node."""

    NONE = 0
    TRAIN = 1
    VALIDATION = 2
    TEST = 3


@dataclass(frozen=True)
class Nodes:
    """The n nodes of one type.

    ids:      (n,) text, as the source gives it
    features: (n, f) float32, dense or CSR
    labels:   (n,) int32 positions in `classes`, -1 if unknown; or (n,) float64 values, NaN if
              unknown; or (n, classes) int8 with 1 for each class that applies, all -1 if unknown
    classes:  the class names, or None where the labels are values
    splits:   the source's own splits by name, each (count, n) int8 of `Role`
    logarithm: whether the labels are the logarithms of the source's values
    encoding: how the features came from the source's columns, for a model to repeat on new ones
    """

    ids: pa.LargeStringArray
    features: FeatureMatrix
    labels: np.ndarray
    classes: list[str] | None
    splits: dict[str, np.ndarray] = field(default_factory=dict)
    logarithm: bool = False
    encoding: dict[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def labelled(self) -> np.ndarray:
        """(n,) bool."""
        if self.classes is None:
            return ~np.isnan(self.labels)
        return (self.labels if self.labels.ndim == 1 else self.labels[:, 0]) >= 0

    @property
    def label_kind(self) -> str:
        if self.classes is None:
            return "regression"
        return "classification" if self.labels.ndim == 1 else "multilabel"


@dataclass(frozen=True)
class Relation:
    """m edges as CSR by destination: row v lists the sources that send to v.

    indptr:  (n + 1,) int64
    indices: (m,) int32; a position in it is the edge's id
    weights: (m,) float32, or None where all are 1

    An undirected edge is stored in both directions. There are no repeats and no self loops.
    """

    indptr: np.ndarray
    indices: np.ndarray
    weights: np.ndarray | None = None
    directed: bool = False
    source: str = "node"
    destination: str = "node"

    @property
    def rows(self) -> int:
        return len(self.indptr) - 1

    @cached_property
    def degrees(self) -> np.ndarray:
        """(n,) float32: the total weight that each node receives."""
        if self.weights is None:
            return np.diff(self.indptr).astype(np.float32)
        return np.bincount(self.destinations(), self.weights, self.rows).astype(np.float32)

    def destinations(self) -> np.ndarray:
        """(m,) int32: the row of each edge."""
        return np.repeat(np.arange(self.rows, dtype=np.int32), np.diff(self.indptr))

    def keep(self, edges: np.ndarray) -> "Relation":
        """The relation with only the edges marked in an (m,) mask."""
        kept = np.flatnonzero(edges)
        weights = None if self.weights is None else self.weights[kept]
        indptr = np.searchsorted(kept, self.indptr)
        return replace(self, indptr=indptr, indices=self.indices[kept], weights=weights)

    def to_scipy(self) -> sparse.csr_array:
        """The (n, n) matrix A with A[v, u] the weight of u → v, within one node type."""
        values = np.ones(len(self.indices), np.float32) if self.weights is None else self.weights
        return sparse.csr_array((values, self.indices, self.indptr), shape=(self.rows, self.rows))


@dataclass(frozen=True)
class Graph:
    """Node types and relations by name. `cleaned` counts what ingest dropped or merged."""

    node_types: dict[str, Nodes]
    relations: dict[str, Relation]
    cleaned: dict[str, int] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    @property
    def nodes(self) -> Nodes:
        """The nodes of an ordinary graph, which has one type."""
        self._require_ordinary()
        return next(iter(self.node_types.values()))

    @property
    def edges(self) -> Relation:
        """The edges of an ordinary graph, which has one relation."""
        self._require_ordinary()
        return next(iter(self.relations.values()))

    def _require_ordinary(self) -> None:
        if len(self.node_types) != 1 or len(self.relations) != 1:
            raise GraphmillError("This method needs a graph with one node type and one relation.")
