"""`save_graph`: a graph from Python objects. Their libraries are recognised, and never imported."""

from collections.abc import Sequence
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from graphmill.errors import GraphmillError, unknown
from graphmill.graph.warnings import with_warnings
from graphmill.settings.tables import EdgeTable, NodeTable, settings_from
from graphmill.storage.graphs import write_graph
from graphmill.tables.assembly import assemble
from graphmill.tables.matrices import checked_matrix
from graphmill.tables.sources import EdgeSource, NodeSource
from graphmill.tables.table import Table

# What only a study's own tables take.
FILE_KEYS = {"path", "header", "encoding", "feature_file", "encoders_from"}
FILE_KEYS |= {"type", "source_type", "target_type", "graph"}
MASKS = {"train_mask": "train", "val_mask": "validation", "test_mask": "test"}


class _Parts(NamedTuple):
    """The columns of the two tables, the settings that the object implies, and its features."""

    nodes: dict[str, Any] | None
    edges: dict[str, Any]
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
    """
    allowed = (NodeTable.model_fields.keys() | EdgeTable.model_fields.keys()) - FILE_KEYS
    for key in keys.keys() - allowed:
        raise GraphmillError(f"save_graph: {unknown('argument', key, allowed)}")
    given = None if nodes is None else _columns(nodes, keys.get("id", "id"))
    parts = _parts(graph, given, keys, edge_features)
    if (columns := given or parts.nodes) is None:
        raise GraphmillError("save_graph needs `nodes`: a DataFrame with the ids and the labels.")
    keys = parts.keys | keys
    node_file = settings_from(NodeTable, keys, path="nodes")
    edge_file = settings_from(
        EdgeTable, keys, path="edges", features=edge_features or parts.edge_features
    )
    table = _table("nodes", columns, node_file.date_format)
    if (matrix := parts.matrix if matrix is None else matrix) is not None:
        matrix = matrix if sparse.issparse(matrix) else np.asarray(matrix)
        matrix = checked_matrix("matrix", matrix, table[node_file.id])
    edges = EdgeSource(edge_file, _table("edges", parts.edges, edge_file.date_format))
    built = with_warnings(lambda: assemble([NodeSource(node_file, table, matrix)], [edges]))
    write_graph(str(path), built, {})


def _parts(
    graph: Any, nodes: dict[str, Any] | None, keys: dict[str, Any], edge_features: Sequence[str]
) -> _Parts:
    if sparse.issparse(graph):
        return _from_scipy(graph, nodes, keys.get("id", "id"))
    if hasattr(graph, "columns"):
        return _Parts(None, _columns(graph), {})
    if hasattr(graph, "adjacency"):
        return _from_networkx(graph, keys.get("id", "id"), keys.get("weight"), edge_features)
    if getattr(graph, "edge_index", None) is not None:
        return _from_pyg(graph)
    raise GraphmillError(
        "save_graph takes a DataFrame of edges, a scipy sparse matrix, a networkx graph or a PyG "
        f"Data with an edge_index, not {type(graph).__name__}."
    )


def _columns(frame: Any, index: str | None = None) -> dict[str, Any]:
    """The frame's index serves as the column `index` if there is no such column."""
    if not hasattr(frame, "columns") or len(set(frame.columns)) < len(frame.columns):
        raise GraphmillError("save_graph: a table must be a DataFrame with distinct column names.")
    columns = {str(name): frame[name] for name in frame.columns}
    return columns if index is None or index in columns else {index: frame.index} | columns


def _from_scipy(adjacency: Any, nodes: dict[str, Any] | None, id_column: str) -> _Parts:
    if nodes is None:
        return _Parts(None, {}, {})
    ids, entries = _array(nodes[id_column]), sparse.coo_array(adjacency, copy=True)
    if entries.shape != (len(ids), len(ids)):
        raise GraphmillError(f"The adjacency matrix is {entries.shape}, for {len(ids):,} nodes.")
    entries.sum_duplicates()
    entries.eliminate_zeros()
    edges = {
        "source": ids.take(entries.row),
        "target": ids.take(entries.col),
        "weight": entries.data,
    }
    keys = {"directed": bool((entries != entries.T).nnz)}
    return _Parts(None, edges, keys | ({"weight": "weight"} if (entries.data != 1).any() else {}))


def _from_networkx(
    graph: Any, id_column: str, weight: str | None, edge_features: Sequence[str]
) -> _Parts:
    names = dict.fromkeys(name for _, attributes in graph.nodes(data=True) for name in attributes)
    nodes = {str(name): [value for _, value in graph.nodes(data=name)] for name in names}
    triples = list(graph.edges(data=True))
    edges = {"source": [str(u) for u, _, _ in triples], "target": [str(v) for _, v, _ in triples]}
    keys: dict[str, Any] = {"directed": graph.is_directed(), "source": "source", "target": "target"}
    for name in filter(None, (weight, *edge_features)):
        edges[name] = [attributes.get(name) for _, _, attributes in triples]
    return _Parts(nodes | {id_column: list(map(str, graph))}, edges, keys)


def _from_pyg(data: Any) -> _Parts:
    def array(name: str) -> Any:
        tensor = getattr(data, name, None)
        return None if tensor is None else tensor.detach().cpu().to_dense().numpy()

    edges = dict(zip(("source", "target"), array("edge_index"), strict=True))
    nodes: dict[str, Any] = {"id": np.arange(data.num_nodes)}
    keys: dict[str, Any] = {"directed": data.is_directed()}
    if (weights := array("edge_weight")) is not None:
        edges["weight"], keys["weight"] = weights, "weight"
    if (y := array("y")) is not None:
        y = y.reshape(len(y), -1)
        if y.shape[1] > 1:
            nodes |= {str(number): column for number, column in enumerate(y.T)}
            keys["label"] = [str(number) for number in range(y.shape[1])]
        else:
            measured = y.dtype.kind == "f" and np.nan_to_num(y % 1).any()
            nodes["y"] = pa.array(y[:, 0], mask=(y[:, 0] < 0) & (y.dtype.kind == "i"))
            keys |= {"label": "y", "label_kind": "regression" if measured else "classification"}
    masks = {role: mask for name, role in MASKS.items() if (mask := array(name)) is not None}
    if masks:
        # Several splits stand side by side in some data sets. The first is taken.
        firsts = [mask.reshape(len(mask), -1)[:, 0].astype(bool) for mask in masks.values()]
        nodes["split"], keys["split"] = np.select(firsts, list(masks), ""), "split"
    attributes = array("edge_attr")
    columns = () if attributes is None else attributes.reshape(len(attributes), -1).T
    own = {f"edge_attr {number}": column for number, column in enumerate(columns)}
    return _Parts(nodes, edges | own, keys, array("x"), list(own))


def _array(values: Any) -> pa.Array:
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # of mixed types, which a file would hold as text
        return pa.array([None if v is None or v != v else str(v) for v in values], pa.string())


def _table(name: str, columns: dict[str, Any], date_format: str | None = None) -> Table:
    arrays = {key.strip(): _array(values) for key, values in columns.items()}
    if len(lengths := {len(array) for array in arrays.values()}) > 1:
        raise GraphmillError(f"The columns of the {name} differ in length: {sorted(lengths)}.")
    content = pa.table(arrays)
    return Table(name, content, np.arange(len(content)), date_format=date_format)
