"""`save_graph`: a graph from Python objects. Their libraries are recognised, and never imported."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from ..data.assembly import assemble
from ..data.bipartite import check_one_type
from ..data.dataset import EdgeSource, NodeSource
from ..data.labels import label_columns
from ..data.matrices import checked_matrix
from ..errors import GraphmillError, unknown
from ..graph.warnings import with_warnings
from ..io.networks import edge_columns, node_columns
from ..io.stray_rows import without_node_totals
from ..io.table import UNNAMED, Table
from ..io.typed import table_of
from ..io.vocabulary import called
from ..schema.id_column import choose_id, id_candidates
from ..settings.tables import EdgeTable, NodeTable, settings_from
from ..storage.graphs import write_graph
from .frames import columns_of

# What only a study's own tables take.
FILE_KEYS = {"path", "sheet", "header", "encoding", "quotes", "feature_file", "encoders_from"}
FILE_KEYS |= {"type", "source_type", "target_type", "graph"}
MASKS = {"train_mask": "train", "val_mask": "validation", "test_mask": "test"}

Columns = dict[str, Any]


class _Parts(NamedTuple):
    """The columns of the two tables, the settings that the object implies, and its features."""

    nodes: Columns | None
    edges: Columns
    keys: dict[str, Any]
    matrix: Any = None
    edge_features: Sequence[str] = ()


def save_graph(
    path: str | PathLike[str],
    graph: Any,
    nodes: Any = None,
    *,
    matrix: Any = None,
    edge_features: Sequence[str] = (),
    **keys: Any,
) -> None:
    """Write a graph to the file that a study names under `graph`.

    graph:  a pandas DataFrame of edges, a scipy sparse adjacency matrix whose entry [u, v] is an
            edge from u to v, a networkx graph, or a PyTorch Geometric `Data`
    nodes:  a DataFrame with a row per node; for networkx and PyG, in place of their own attributes
    matrix: further features, as a numpy or scipy matrix with a row per node
    edge_features: the edges' columns or attributes that are features; PyG's are its `edge_attr`
    keys:   those of a study's `nodes` and `edges`, such as `label="segment"` or `directed=True`

    Without `id`, the ids are the column called id, or else the column or the index that the edges
    refer to.

    >>> save_graph("friends.h5", edges, nodes, label="segment", weight="amount")
    """
    allowed = (NodeTable.model_fields.keys() | EdgeTable.model_fields.keys()) - FILE_KEYS
    if extra := keys.keys() - allowed:
        raise GraphmillError(f"save_graph: {unknown('argument', min(extra), allowed)}")
    given = None if nodes is None else columns_of(nodes)
    parts = _parts(graph, given, keys)
    columns = given or parts.nodes
    if columns is None:
        raise GraphmillError("save_graph needs `nodes`: a DataFrame with the ids and the labels.")
    keys = parts.keys | keys
    node_file = settings_from(NodeTable, keys, path="nodes")
    edge_features = edge_features or parts.edge_features
    edge_file = settings_from(EdgeTable, keys, path="edges", features=edge_features)
    edges = EdgeSource(edge_file, table_of("edges", parts.edges).with_settings(edge_file))
    table = table_of("nodes", columns).with_settings(node_file)
    if "id" not in keys:
        node_file, table = _with_id(node_file, table, edges)
    matrix = parts.matrix if matrix is None else matrix
    built = with_warnings(
        lambda: assemble([_node_source(node_file, table, matrix, edges)], [edges])
    )
    write_graph(str(path), built, {})


def _with_id(file: NodeTable, table: Table, edges: EdgeSource) -> tuple[NodeTable, Table]:
    if called("id", table.names):
        return file, table
    candidates = id_candidates(table, [table.find(name) for name in label_columns(file)])
    chosen = choose_id(table, candidates, edges.table, edges.settings)
    if chosen != UNNAMED:
        return file.model_copy(update={"id": chosen}), table
    # New tables will need a name for the column.
    return file, replace(table, content=table.content.rename_columns({UNNAMED: file.id}))


def _node_source(file: NodeTable, table: Table, matrix: Any, edges: EdgeSource) -> NodeSource:
    check_one_type(edges.settings, edges.table, table[file.id].cells, file.id)
    if matrix is None:
        return NodeSource(file, without_node_totals(table, file.id, [edges.table]), None)
    matrix = matrix if sparse.issparse(matrix) else np.asarray(matrix)
    return NodeSource(file, table, checked_matrix("matrix", matrix, table[file.id]))


def _parts(graph: Any, nodes: Columns | None, keys: dict[str, Any]) -> _Parts:
    if sparse.issparse(graph):
        return _from_scipy(graph, nodes, keys.get("id"))
    if hasattr(graph, "columns"):
        return _Parts(None, columns_of(graph), {})
    if hasattr(graph, "adjacency"):
        implied = {"directed": graph.is_directed(), "source": "source", "target": "target"}
        return _Parts(node_columns(graph, keys.get("id", "id")), edge_columns(graph), implied)
    if getattr(graph, "edge_index", None) is not None:
        return _from_pyg(graph)
    raise GraphmillError(
        "save_graph takes a DataFrame of edges, a scipy sparse matrix, a networkx graph or a PyG "
        f"Data with an edge_index, not {type(graph).__name__}."
    )


def _from_scipy(adjacency: Any, nodes: Columns | None, id_column: str | None) -> _Parts:
    """The matrix follows the order of the nodes' rows, so any column of ids will do."""
    if nodes is None:
        return _Parts(None, {}, {})
    table = table_of("nodes", nodes)
    ids = table[id_column or next(iter(called("id", table.names) + table.names))].cells
    entries = sparse.coo_array(adjacency, copy=True)
    if entries.shape != (len(ids), len(ids)):
        raise GraphmillError(f"The adjacency matrix is {entries.shape}, for {len(ids):,} nodes.")
    entries.sum_duplicates()
    entries.eliminate_zeros()
    edges = {
        "source": ids.take(entries.row),
        "target": ids.take(entries.col),
        "weight": entries.data,
    }
    keys: dict[str, Any] = {"directed": bool((entries != entries.T).nnz)}
    if (entries.data != 1).any():
        keys["weight"] = "weight"
    return _Parts(None, edges, keys)


def _from_pyg(data: Any) -> _Parts:
    def array(name: str) -> Any:
        tensor = getattr(data, name, None)
        return None if tensor is None else tensor.detach().cpu().to_dense().numpy()

    edges = dict(zip(("source", "target"), array("edge_index"), strict=True))
    nodes: Columns = {"id": np.arange(data.num_nodes)}
    keys: dict[str, Any] = {"directed": data.is_directed()}
    if (weights := array("edge_weight")) is not None:
        edges["weight"] = weights
        keys["weight"] = "weight"
    if (y := array("y")) is not None:
        labels, label_keys = _pyg_labels(y.reshape(len(y), -1))
        nodes |= labels
        keys |= label_keys
    masks = {role: mask for name, role in MASKS.items() if (mask := array(name)) is not None}
    if masks:
        # Several splits stand side by side in some data sets. The first is taken.
        firsts = [mask.reshape(len(mask), -1)[:, 0].astype(bool) for mask in masks.values()]
        nodes["split"] = np.select(firsts, list(masks), "")
        keys["split"] = "split"
    attributes = array("edge_attr")
    columns = () if attributes is None else attributes.reshape(len(attributes), -1).T
    features = {f"edge_attr {number}": column for number, column in enumerate(columns)}
    return _Parts(nodes, edges | features, keys, array("x"), list(features))


def _pyg_labels(y: np.ndarray) -> tuple[Columns, dict[str, Any]]:
    """The columns of an (n, labels) array, and their keys. A negative class is unknown."""
    if y.shape[1] > 1:
        columns = {str(number): column for number, column in enumerate(y.T)}
        return columns, {"label": list(columns)}
    is_regression = y.dtype.kind == "f" and np.nan_to_num(y % 1).any()
    column = pa.array(y[:, 0], mask=(y[:, 0] < 0) & (y.dtype.kind == "i"))
    return {"y": column}, {
        "label": "y",
        "label_kind": "regression" if is_regression else "classification",
    }
