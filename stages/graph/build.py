"""Building validated graphs in canonical form: homogeneous, heterogeneous, or collections."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from ..encoders.base import sorted_csr
from ..errors import GraphmillError
from ..io.limits import MAX_NODES
from ..logs import recording_warnings
from ..settings.tables import Repeats
from .featureless import with_fallback_features
from .merging import combines_rows, merge_rows, net_rows
from .record import Adjacency, Collection, Encoding, Events, FeatureMatrix, Graph, Nodes, Relation

# Up to this fraction of non-zeros the sparse product beats the dense one and takes less memory.
SPARSE_DENSITY = 0.4


class Edges(NamedTuple):
    """A relation's `events` before they are merged. `Relation` describes the other fields."""

    source: str
    destination: str
    events: Events
    directed: bool = False
    repeats: Repeats | None = "max"
    classes: list[str] | None = None
    dated: bool = False
    future: bool = False
    encoding: Encoding = Encoding()
    cells: pa.Table | None = None


def build_graph(
    sources: np.ndarray,
    targets: np.ndarray,
    features: FeatureMatrix,
    labels: np.ndarray,
    classes: Sequence[object] | None,
    *,
    ids: Sequence[object] | np.ndarray | None = None,
    weights: np.ndarray | None = None,
    directed: bool = False,
    splits: dict[str, np.ndarray] | None = None,
    logarithm: bool = False,
    edge_features: np.ndarray | None = None,
) -> Graph:
    """Build a homogeneous graph. Edges index `features`, and ids default to row numbers."""
    nodes = build_nodes(features, labels, classes, ids=ids, splits=splits, logarithm=logarithm)
    events = Events(sources, targets, weights, edge_features)
    relation, cleaning_counts = build_relation(len(nodes), Edges("node", "node", events, directed))
    return Graph({"node": nodes}, {"edge": relation}, cleaning_counts)


def build_nodes(
    features: FeatureMatrix,
    labels: np.ndarray | None = None,
    classes: Sequence[object] | None = (),
    *,
    ids: Sequence[object] | np.ndarray | pa.Array | None = None,
    splits: dict[str, np.ndarray] | None = None,
    logarithm: bool = False,
) -> Nodes:
    """Build the nodes of one type. Ids default to the row numbers."""
    n_nodes = features.shape[0]
    labels = np.full(n_nodes, -1) if labels is None else labels
    _check_size(n_nodes)
    if len(labels) != n_nodes:
        raise GraphmillError(f"There are {len(labels):,} labels for {n_nodes:,} rows of features.")
    label_type = np.float64 if classes is None else np.int32 if labels.ndim == 1 else np.int8
    return Nodes(
        ids=pa.array(np.arange(n_nodes) if ids is None else ids).cast(pa.large_string()),
        features=canonical_features(features),
        labels=labels.astype(label_type),
        classes=None if classes is None else [str(name) for name in classes],
        splits=splits or {},
        logarithm=logarithm,
        encoding=Encoding(matrix=features.shape[1]),
    )


def build_relation(n_nodes: int, edges: Edges) -> tuple[Relation, dict[str, int]]:
    """Merge a relation among `n_nodes` nodes, and count the rows that make no edge of their own.

    The events' nodes are numbered across all types.
    """
    events = net_rows(edges.events) if edges.repeats == "sum" else edges.events
    _check_edges(events, n_nodes)
    events = replace(
        events,
        sources=events.sources.astype(np.int32, copy=False),
        destinations=events.destinations.astype(np.int32, copy=False),
        weights=None if events.weights is None else events.weights.astype(np.float32),
    )
    adjacency = merge_rows(events, n_nodes, edges.directed, edges.repeats)
    n_loops = int((events.sources == events.destinations).sum())
    n_repeats = len(events) - n_loops - len(adjacency.indices) // (1 if edges.directed else 2)
    has_examples = events.times is not None or events.labels is not None
    will_combine = edges.cells is not None and edges.repeats != "max"  # once the cells are encoded
    is_lossy = n_repeats > 0 and (will_combine or combines_rows(events, edges.repeats))
    fields: dict = edges._asdict() | {"events": events if has_examples or is_lossy else None}
    del fields["directed"]
    if edges.cells is not None:
        fields["raw_events"] = replace(edges.events, features=None)
    elif edges.events.weights is not None and (edges.events.weights < 0).any():
        fields["raw_events"] = edges.events
    counts = {"self_loops": n_loops, "repeated_edges": n_repeats}
    if n_cancelled := len(edges.events) - len(events):
        counts["rows_without_positive_weight"] = n_cancelled
    return Relation(adjacency, **fields), counts


def _check_size(n_nodes: int) -> None:
    if n_nodes > MAX_NODES:
        raise GraphmillError(f"The graph has {n_nodes:,} nodes; the limit is {MAX_NODES:,}.")


def _check_edges(events: Events, n_nodes: int) -> None:
    for ends in (events.sources, events.destinations):
        invalid_nodes = ends[(ends < 0) | (ends >= n_nodes)]
        if len(invalid_nodes):
            raise GraphmillError(
                f"{len(invalid_nodes):,} edges name a node outside 0 to {n_nodes - 1}, "
                f"such as {invalid_nodes[:3].tolist()}."
            )
    weights = events.weights
    if weights is not None and len(bad := np.flatnonzero(~np.isfinite(weights) | (weights < 0))):
        raise GraphmillError(
            f"Edge {bad[0]} has the weight {weights[bad[0]]}. Weights must be finite and 0 or more."
        )


def canonical_features(features: FeatureMatrix) -> FeatureMatrix:
    """Convert features to finite float32, sparse or dense according to their density."""
    if sparse.issparse(features):
        matrix = sparse.csr_array(features, dtype=np.float32, copy=True)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        values = matrix.data
    else:
        with np.errstate(over="ignore"):  # values that overflow are rejected below
            matrix = values = np.ascontiguousarray(features, np.float32)
    if not np.isfinite(values).all():
        non_zeros = sparse.coo_array(matrix)
        bad = np.flatnonzero(~np.isfinite(non_zeros.data))[0]
        raise GraphmillError(
            f"The feature in row {non_zeros.row[bad]}, column {non_zeros.col[bad]} is "
            f"{non_zeros.data[bad]}. Features must be finite. Rows and columns count from 0 here."
        )
    if np.count_nonzero(values) <= SPARSE_DENSITY * matrix.shape[0] * matrix.shape[1]:
        if sparse.issparse(matrix):
            return matrix
        rows, columns = np.divmod(np.flatnonzero(matrix != 0), matrix.shape[1])
        return sorted_csr(matrix[rows, columns], rows, columns, matrix.shape)
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def build_heterogeneous(
    node_types: dict[str, Nodes],
    relations: dict[str, Edges],
    stand_ins: Mapping[str, str] | None = None,
) -> Graph:
    """Build a graph of several types, from events whose nodes are numbered within their types.

    `stand_ins` chooses the fallback features of a featureless type. The default is `auto`.
    """
    _check_size(n_nodes := sum(map(len, node_types.values())))
    span = Graph(node_types, {}).span
    built_relations = {}
    cleaning_counts = Counter[str]()
    for name, edges in relations.items():
        events = replace(
            edges.events,
            sources=edges.events.sources + span(edges.source).start,
            destinations=edges.events.destinations + span(edges.destination).start,
        )
        built_relations[name], counts = build_relation(n_nodes, edges._replace(events=events))
        cleaning_counts.update(counts)
    graph = Graph(node_types, built_relations, dict(cleaning_counts))
    for name in node_types:
        graph = with_fallback_features(graph, (stand_ins or {}).get(name, "auto"), name)
    return graph


def make_collection(graph: Graph, graphs: Nodes, graph_index: np.ndarray) -> Graph:
    """Mark a graph as a collection. `graph_index` (n,) has each node's index among the `graphs`."""
    if len(empty := np.flatnonzero(np.bincount(graph_index, minlength=len(graphs)) == 0)):
        raise GraphmillError(
            f"{len(empty):,} of the graphs have no node, such as {graphs.ids[empty[0]].as_py()!r}. "
            "Give them nodes, or remove them."
        )
    require_no_crossing_edge(graph.edges, graph_index, graph.nodes.ids)
    return replace(graph, collection=Collection(graphs, graph_index.astype(np.int32)))


def require_no_crossing_edge(edges: Adjacency, graph_index: np.ndarray, ids: pa.Array) -> None:
    ends = edges.pairs()
    if len(crossing_edges := ends[graph_index[ends[:, 0]] != graph_index[ends[:, 1]]]):
        first, second = ids.take(crossing_edges[0]).to_pylist()
        raise GraphmillError(
            f"An edge joins the nodes {first!r} and {second!r}, which are in different graphs. "
            "Remove it, or correct their graphs."
        )


def disjoint_union(
    pairs: Sequence[np.ndarray], features: Sequence[np.ndarray], labels: np.ndarray | None = None
) -> Graph:
    """Build a collection from each graph's (m, 2) edges and (n, f) features, and any classes."""
    sizes = list(map(len, features))
    starts = np.cumsum([0, *sizes[:-1]])
    ends = np.concatenate([start + edges for start, edges in zip(starts, pairs, strict=True)])
    graph = build_graph(
        ends[:, 0], ends[:, 1], np.concatenate(features), np.full(sum(sizes), -1), ()
    )
    classes, codes = ((), None) if labels is None else np.unique(labels, return_inverse=True)
    graphs = build_nodes(np.empty((len(sizes), 0)), codes, list(classes))
    return make_collection(graph, graphs, np.repeat(np.arange(len(sizes)), sizes))


def with_warnings(read: Callable[[], Graph]) -> Graph:
    """Build a graph with `read`, and store the warnings that it logs in it, for the report."""
    with recording_warnings() as warnings:
        graph = read()
    messages = [*graph.warnings, *warnings]
    return replace(graph, warnings=list(dict.fromkeys(messages)))
