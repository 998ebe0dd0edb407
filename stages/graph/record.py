"""The graph as every stage sees it."""

from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from itertools import accumulate
from typing import Any, Self, TypeAlias

import numpy as np
import pyarrow as pa
from scipy import sparse

from ..errors import GraphmillError, unknown
from ..settings.encoders import Encoder
from ..settings.tables import Repeats
from .events import Events

FeatureMatrix: TypeAlias = np.ndarray | sparse.csr_array


class Role(IntEnum):
    """What a split does with a node."""

    NONE = 0
    TRAIN = 1
    VALIDATION = 2
    TEST = 3


PARTS = (Role.TRAIN, Role.VALIDATION, Role.TEST)


def is_known(labels: np.ndarray) -> np.ndarray:
    """(n,) bool, for labels of any of the kinds that `Nodes` describes."""
    if labels.dtype.kind == "f":
        return ~np.isnan(labels)
    return (labels if labels.ndim == 1 else labels[:, 0]) >= 0


@dataclass(frozen=True)
class Encoding:
    """How a table's rows became features, so that a model can read new rows alike.

    settings: the keys that the table was read with; empty where there was no table
    columns:  the fitted encoder of each feature column
    matrix:   how many features came ready-made, after those of the columns
    stand_in: what replaces the features of nodes that have none: ids, structure or type
    """

    settings: dict[str, Any] = field(default_factory=dict)
    columns: dict[str, Encoder] = field(default_factory=dict)
    matrix: int = 0
    stand_in: str | None = None

    def spans(self) -> dict[str, np.ndarray]:
        """By name, the positions of each column's features."""
        stops = accumulate(encoder.width for encoder in self.columns.values())
        named = zip(self.columns.items(), stops, strict=True)
        return {name: np.arange(stop - encoder.width, stop) for (name, encoder), stop in named}


@dataclass(frozen=True, eq=False)
class Link:
    """A foreign key. `rows` (n,) int32 has the row of the type `target` that each names, or −1."""

    target: str
    rows: np.ndarray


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
    cells:    the feature columns as text, kept where each split fits encoders of its own
    texts:    columns as the table has them, which a list can show beside an id
    shown:    those of the `texts` that every list shows

    Only the tables of a database have the rest. Times are those of `graphmill.settings.times`.

    times:     (n,) float64, with −∞ for a row that has none
    links:     the foreign keys, by their columns
    delay:     how long after a row's time its `outcomes` are known; None if no example sees them
    outcomes:  the last of the feature columns, with the label among them
    symmetric: whether its two links are the ends of an undirected edge
    """

    ids: pa.LargeStringArray
    features: FeatureMatrix
    labels: np.ndarray
    classes: list[str] | None
    splits: dict[str, np.ndarray] = field(default_factory=dict)
    logarithm: bool = False
    encoding: Encoding = field(default_factory=Encoding)
    cells: pa.Table | None = None
    texts: pa.Table | None = None
    shown: list[str] = field(default_factory=list)
    times: np.ndarray | None = None
    links: dict[str, Link] = field(default_factory=dict)
    delay: float | None = None
    outcomes: list[str] = field(default_factory=list)
    symmetric: bool = False

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def labelled(self) -> np.ndarray:
        """(n,) bool."""
        return is_known(self.labels)

    @property
    def label_kind(self) -> str:
        if self.classes is None:
            return "regression"
        return "classification" if self.labels.ndim == 1 else "multilabel"


@dataclass(frozen=True, eq=False)
class Adjacency:
    """m edges as CSR by destination: row v lists the sources that send to v.

    indptr:  (n + 1,) int64
    indices: (m,) int32; a position in it is the edge's id
    weights: (m,) float32, or None where all are 1
    features: (m, f) float32, or None

    An undirected edge is stored in both directions. There are no repeats and no self loops. Rows
    and indices count the nodes of all types, one type after the other.
    """

    indptr: np.ndarray
    indices: np.ndarray
    weights: np.ndarray | None = None
    directed: bool = False
    features: np.ndarray | None = None

    @property
    def node_count(self) -> int:
        return len(self.indptr) - 1

    @property
    def feature_count(self) -> int:
        return 0 if self.features is None else self.features.shape[1]

    @cached_property
    def weighted_degrees(self) -> np.ndarray:
        """(n,) float32: the total weight that each node receives."""
        if self.weights is None:
            return np.diff(self.indptr).astype(np.float32)
        return np.bincount(self.destinations(), self.weights, self.node_count).astype(np.float32)

    @cached_property
    def neighbours(self) -> sparse.csr_array:
        """(n, n) float32, symmetric, with 1 for each pair that an edge joins."""
        matrix = replace(self, weights=None).to_scipy()
        return matrix.maximum(matrix.T) if self.directed else matrix

    def destinations(self) -> np.ndarray:
        """(m,) int32: the row of each edge."""
        return np.repeat(np.arange(self.node_count, dtype=np.int32), np.diff(self.indptr))

    def pairs(self) -> np.ndarray:
        """(m, 2) int32: the source and the destination of each edge."""
        return np.column_stack([self.indices, self.destinations()])

    def keep(self, edges: np.ndarray) -> "Adjacency":
        """The relation with only the edges marked in an (m,) mask."""
        kept = np.flatnonzero(edges)
        columns: dict[str, Any] = {name: column[kept] for name, column in self.columns().items()}
        return replace(self, indptr=np.searchsorted(kept, self.indptr), **columns)

    def columns(self) -> dict[str, np.ndarray]:
        """The fields that have a value per edge."""
        names = ("indices", "weights", "features")
        return {name: column for name in names if (column := getattr(self, name)) is not None}

    def to_scipy(self) -> sparse.csr_array:
        """The (n, n) matrix A with A[v, u] the weight of u → v."""
        values = np.ones(len(self.indices), np.float32) if self.weights is None else self.weights
        return sparse.csr_array(
            (values, self.indices, self.indptr), shape=(self.node_count, self.node_count)
        )


@dataclass(frozen=True, eq=False)
class Relation:
    """The edges from one node type to another, and the rows that they were merged from.

    events:  the rows, or None where the merged `edges` say all that the rows did
    repeats: how the rows of one pair merge; see `graphmill.graph.merging`
    classes: the names of the events' classes, as for `Nodes`
    dated:   whether the events' times are days since 1970, and not the source's own numbers
    future:  whether the edges are only there to be predicted, and pass no messages
    """

    edges: Adjacency
    source: str = "node"
    destination: str = "node"
    events: Events | None = None
    repeats: Repeats | None = "max"
    classes: list[str] | None = None
    dated: bool = False
    future: bool = False
    encoding: Encoding = field(default_factory=Encoding)

    @property
    def directed(self) -> bool:
        return self.edges.directed

    @property
    def symmetric(self) -> bool:
        """Whether the two ends of an edge can be swapped."""
        return self.source == self.destination and not self.directed

    @property
    def has_times(self) -> bool:
        return self.events is not None and self.events.times is not None


@dataclass(frozen=True)
class Collection:
    """Many graphs side by side. `graphs` has a row for each, as `Nodes` has for a node.

    graph_index: (n,) int32, the graph of each node. Each graph has a node, and no edge leaves it.
    """

    graphs: Nodes
    graph_index: np.ndarray


@dataclass(frozen=True)
class Graph:
    """Node types and relations by name. `cleaned` counts what ingest dropped or merged."""

    node_types: dict[str, Nodes]
    relations: dict[str, Relation]
    cleaned: dict[str, int] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    collection: Collection | None = None

    @property
    def nodes(self) -> Nodes:
        """The nodes of a homogeneous graph, which has one type."""
        self._require_homogeneous()
        return next(iter(self.node_types.values()))

    @property
    def edges(self) -> Adjacency:
        """The edges of a homogeneous graph, which has one relation."""
        self._require_homogeneous()
        return next(iter(self.relations.values())).edges

    @property
    def homogeneous(self) -> bool:
        return len(self.node_types) == len(self.relations) == 1

    @cached_property
    def types(self) -> np.ndarray:
        """(n,) int16: each node's type, as a position in `node_types`."""
        sizes = [len(nodes) for nodes in self.node_types.values()]
        return np.repeat(np.arange(len(sizes), dtype=np.int16), sizes)

    def span(self, node_type: str) -> range:
        """The numbers of one type's nodes."""
        if node_type not in self.node_types:
            raise GraphmillError(unknown("node type", node_type, self.node_types))
        number = list(self.node_types).index(node_type)
        return range(*self.types.searchsorted([number, number + 1]).tolist())

    def events(self, name: str) -> Events:
        """A relation's rows. Where none are stored, each edge is one, from the source's type."""
        relation = self.relations[name]
        if relation.events is not None:
            return relation.events
        edges = relation.edges
        sources = edges.indices
        destinations = edges.destinations()
        events = Events(sources, destinations, edges.weights, edges.features)
        if relation.directed:
            return events
        ascending = self.span(relation.source).start <= self.span(relation.destination).start
        return events.take(sources < destinations if ascending else sources > destinations)

    def without_cells(self) -> Self:
        node_types = {name: replace(nodes, cells=None) for name, nodes in self.node_types.items()}
        return replace(self, node_types=node_types)

    def _require_homogeneous(self) -> None:
        if not self.homogeneous:
            raise GraphmillError("This method needs a graph with one node type and one relation.")
