"""From what a reader found to a canonical graph."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from graphmill.errors import GraphmillError
from graphmill.graph.limits import MAX_NODES
from graphmill.graph.record import Adjacency, FeatureMatrix, Graph, Nodes

# Up to this share of non-zeros the sparse product beats the dense one and takes less memory.
SPARSE_DENSITY = 0.4


def build_graph(
    sources: np.ndarray,
    destinations: np.ndarray,
    features: FeatureMatrix,
    labels: np.ndarray,
    classes: Sequence[object] | None,
    *,
    ids: Sequence[object] | np.ndarray | None = None,
    weights: np.ndarray | None = None,
    directed: bool = False,
    splits: dict[str, np.ndarray] | None = None,
    logarithm: bool = False,
) -> Graph:
    """An ordinary graph. Edges name rows of `features`; ids default to the row numbers."""
    nodes = build_nodes(features, labels, classes, ids=ids, splits=splits, logarithm=logarithm)
    edges, cleaned = build_adjacency(len(nodes), sources, destinations, weights, directed)
    return Graph({"node": nodes}, {"edge": edges}, cleaned)


def build_nodes(
    features: FeatureMatrix,
    labels: np.ndarray | None = None,
    classes: Sequence[object] | None = (),
    *,
    ids: Sequence[object] | np.ndarray | pa.Array | None = None,
    splits: dict[str, np.ndarray] | None = None,
    logarithm: bool = False,
) -> Nodes:
    """The nodes of one type. Ids default to the row numbers."""
    count = features.shape[0]
    labels = np.full(count, -1) if labels is None else labels
    if count > MAX_NODES:
        raise GraphmillError(f"The graph has {count:,} nodes; the limit is {MAX_NODES:,}.")
    if len(labels) != count:
        raise GraphmillError(f"There are {len(labels):,} labels for {count:,} rows of features.")
    return Nodes(
        ids=pa.array(np.arange(count) if ids is None else ids).cast(pa.large_string()),
        features=canonical_features(features),
        labels=labels.astype(
            np.float64 if classes is None else (np.int32, np.int8)[labels.ndim - 1]
        ),
        classes=None if classes is None else [str(name) for name in classes],
        splits=splits or {},
        logarithm=logarithm,
    )


def build_adjacency(
    count: int,
    sources: np.ndarray,
    destinations: np.ndarray,
    weights: np.ndarray | None = None,
    directed: bool = False,
    times: np.ndarray | None = None,
    labels: np.ndarray | None = None,
    features: np.ndarray | None = None,
) -> tuple[Adjacency, dict[str, int]]:
    """The edges among `count` nodes, and the counts of what was dropped.

    Self loops go, because each model adds its own. Of an edge listed more than once, in either
    direction if the graph is undirected, the earliest listing is kept, and then the heaviest. So
    nothing that happens later shows in an earlier edge.
    """
    _check_edges(count, sources, destinations, weights)
    proper = sources != destinations
    rows, columns = destinations[proper].astype(np.int32), sources[proper].astype(np.int32)
    if not directed:
        rows, columns = np.maximum(rows, columns), np.minimum(rows, columns)
    given = {"times": times, "weights": weights if weights is None else weights.astype(np.float32)}
    given |= {"labels": labels, "features": features}
    own = {name: column[proper] for name, column in given.items() if column is not None}
    if own:
        # Positions stand in for the values, so that scipy neither adds repeats nor drops zeros.
        order = np.lexsort([_precedence(name, column) for name, column in reversed(own.items())])
        _, first = np.unique((rows.astype(np.int64) * count + columns)[order], return_index=True)
        chosen = order[first]
        rows, columns, values = rows[chosen], columns[chosen], chosen + 1
    else:
        values = np.ones(len(rows), bool)
    matrix = sparse.csr_array((values, (rows, columns)), shape=(count, count))
    cleaned = {"self_loops": int((~proper).sum()), "repeated_edges": int(proper.sum()) - matrix.nnz}
    if not directed:
        matrix = matrix + matrix.T
    matrix.sort_indices()
    kept: dict[str, Any] = {name: column[matrix.data - 1] for name, column in own.items()}
    indptr, indices = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False)
    return Adjacency(indptr, indices, directed=directed, **kept), cleaned


def _precedence(name: str, column: np.ndarray) -> np.ndarray:
    """(m,), lowest for the listing to keep. It never depends on the order of the listings."""
    if name == "features":
        return (column * np.random.default_rng(0).random(column.shape[1])).sum(1)
    return column if name == "times" else -column


def _check_edges(
    count: int, sources: np.ndarray, destinations: np.ndarray, weights: np.ndarray | None
) -> None:
    for ends in (sources, destinations):
        outside = ends[(ends < 0) | (ends >= count)]
        if len(outside):
            raise GraphmillError(
                f"{len(outside):,} edges name a node outside 0 to {count - 1}, "
                f"such as {outside[:3].tolist()}."
            )
    if weights is not None and len(bad := np.flatnonzero(~np.isfinite(weights) | (weights < 0))):
        raise GraphmillError(
            f"Edge {bad[0]} has the weight {weights[bad[0]]}. Weights must be finite and 0 or more."
        )


def canonical_features(features: FeatureMatrix) -> FeatureMatrix:
    """Finite float32, sparse or dense by the share of zeros and not by how the source stored it."""
    if sparse.issparse(features):
        matrix = sparse.csr_array(features, dtype=np.float32, copy=True)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        values = matrix.data
    else:
        with np.errstate(over="ignore"):  # what overflows is refused below
            matrix = values = np.ascontiguousarray(features, np.float32)
    if not np.isfinite(values).all():
        entries = sparse.coo_array(matrix)
        bad = np.flatnonzero(~np.isfinite(entries.data))[0]
        raise GraphmillError(
            f"The feature in row {entries.row[bad]}, column {entries.col[bad]} is "
            f"{entries.data[bad]}. Features must be finite. Rows and columns count from 0 here."
        )
    if np.count_nonzero(values) <= SPARSE_DENSITY * matrix.shape[0] * matrix.shape[1]:
        return sparse.csr_array(matrix)
    return matrix.toarray() if sparse.issparse(matrix) else matrix
