"""Converting networkx, scipy and PyG graphs to tables, without importing networkx or PyG."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from ..errors import GraphmillError
from ..io.networks import edge_columns, node_columns
from ..io.typed import table_from_columns
from ..io.vocabulary import names_matching
from ..schema.options import LABEL_OPTIONS, TASK_OPTIONS, TASKS
from ..settings.schema import Schema
from ..settings.tables import EdgeTable, NodeTable
from .frames import Inputs

MASKS = {"train_mask": "train", "val_mask": "validation", "test_mask": "test"}
ONE_NODE_TYPE = (
    "A networkx graph or a PyG Data has one node type, and here several are needed, such as users "
    "and items. Give tables, or a HeteroData."
)

Columns = dict[str, Any]


class GraphTables(NamedTuple):
    """The tables of a graph with one node type.

    options: the options of `fit` that the object implies, such as `directed`
    matrix:  the node feature matrix
    graphs:  the table of graph labels, if it is a collection
    """

    nodes: Columns | None
    edges: Columns
    options: dict[str, Any]
    matrix: Any = None
    graphs: Columns | None = None

    def for_task(self, task_name: str | None) -> "GraphTables":
        """Drop the options and the graph labels that a task does not accept."""
        if (task := TASKS.get(task_name or "")) is None:
            return self
        if task.bipartite:
            raise GraphmillError(ONE_NODE_TYPE)
        unused = TASK_OPTIONS - set(task.options)
        if task.label == "forbidden" or task.level == "edges":
            unused |= set(LABEL_OPTIONS)
        options = {key: value for key, value in self.options.items() if key not in unused}
        graphs = None if task.label == "forbidden" else self.graphs
        return self._replace(options=options | {"same_type": True}, graphs=graphs)


def is_heterogeneous(graph: Any) -> bool:
    return hasattr(graph, "edge_types") and hasattr(graph, "node_types")


def graph_tables(graph: Any, id_column: str = "id") -> GraphTables | None:
    """Convert a networkx graph, a PyG `Data` or a sequence of `Data`. Anything else gives None."""
    if hasattr(graph, "columns") or isinstance(graph, str):
        return None
    if hasattr(graph, "adjacency"):
        options = {"id": id_column, "source": "source", "target": "target"}
        options |= {"directed": graph.is_directed()}
        nodes, edges = node_columns(graph, id_column), edge_columns(graph)
        if all(type(node) is int for node in graph):  # so that the results have integer ids too
            nodes[id_column] = list(graph)
            edges |= {end: list(map(int, edges[end])) for end in ("source", "target")}
        return GraphTables(nodes, edges, options)
    # A PyG data set forwards attributes such as `edge_index` to all its graphs at once.
    if isinstance(graph, list | tuple) or hasattr(graph, "index_select"):
        graphs = [graph[number] for number in range(len(graph))]
        if not graphs or not all(hasattr(data, "edge_index") for data in graphs):
            return None
        is_node_level = len(graphs) == 1 and not isinstance(graph, list | tuple)
        return graph_tables(graphs[0]) if is_node_level else _from_pyg_collection(graphs)
    if getattr(graph, "edge_index", None) is None:
        return None
    nodes, node_options = _pyg_nodes(graph)
    edges, edge_options = _pyg_edges(graph, graph.is_directed())
    return GraphTables(nodes, edges, node_options | edge_options, _array(graph, "x"))


def heterogeneous_schema(data: Any, inputs: Inputs) -> Schema:
    """Add the tables of a PyG `HeteroData` to the inputs, and return their schema."""
    nodes = []
    for name in data.node_types:
        columns, options = _pyg_nodes(data[name])
        if (x := _array(data[name], "x")) is not None:
            options["feature_file"] = inputs.add_matrix(x, f"{name}.x")
        path = inputs.add_columns(columns, name)
        nodes.append(NodeTable(path=path, type=name, **options))
    edges = []
    for source, relation, target in data.edge_types:
        # Messages cross between types in both directions, so `ToUndirected`'s copies add nothing.
        if relation.startswith("rev_") and (target, relation[4:], source) in data.edge_types:
            continue
        store = data[source, relation, target]
        columns, options = _pyg_edges(store, source == target and store.is_directed())
        name = f"{source}-{relation}-{target}"
        options["features"] = options.pop("edge_features")
        types = {"type": name, "source_type": source, "target_type": target}
        edges.append(EdgeTable(path=inputs.add_columns(columns, name), **types, **options))
    return Schema(nodes=nodes, edges=edges)


def adjacency_tables(adjacency: Any, nodes: Columns | None, id_column: str | None) -> GraphTables:
    """Convert a scipy matrix. Row i of the matrix is row i of the node table."""
    if nodes is None:
        return GraphTables(None, {}, {})
    table = table_from_columns("nodes", nodes)
    ids = table[id_column or next(iter(names_matching("id", table.names) + table.names))].cells
    matrix = sparse.coo_array(adjacency, copy=True)
    if matrix.shape != (len(ids), len(ids)):
        raise GraphmillError(f"The adjacency matrix is {matrix.shape}, for {len(ids):,} nodes.")
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    edges = {"source": ids.take(matrix.row), "target": ids.take(matrix.col), "weight": matrix.data}
    options: dict[str, Any] = {"directed": bool((matrix != matrix.T).nnz)}
    options |= {"weight": "weight"} if (matrix.data != 1).any() else {}
    return GraphTables(None, edges, options)


def _array(store: Any, name: str) -> Any:
    tensor: Any = getattr(store, name, None)
    if hasattr(tensor, "detach"):
        return tensor.detach().cpu().to_dense().numpy()
    return None if tensor is None else np.asarray(tensor)


def _pyg_nodes(store: Any) -> tuple[Columns, dict[str, Any]]:
    """Return the columns and the options of a node store's ids, labels and masks."""
    columns: Columns = {"id": np.arange(store.num_nodes)}
    options: dict[str, Any] = {"id": "id", "features": []}
    if (y := _array(store, "y")) is None:
        return columns, options
    is_graph_label = y.ndim == 0 or (len(y) == 1 and store.num_nodes != 1)
    if is_graph_label:
        return columns, options
    if len(y) != store.num_nodes:
        raise GraphmillError(f"y has {len(y):,} rows, for {store.num_nodes:,} nodes.")
    labels, label_options = _pyg_labels(y.reshape(len(y), -1))
    masks = {role: _array(store, name) for name, role in MASKS.items() if name in store}
    if masks:
        # Some data sets have several splits side by side. The first is used.
        firsts = [mask.reshape(len(mask), -1)[:, 0].astype(bool) for mask in masks.values()]
        columns["split"] = np.select(firsts, list(masks), "")
        options["split"] = "split"
    return columns | labels, options | label_options


def _pyg_edges(store: Any, directed: bool) -> tuple[Columns, dict[str, Any]]:
    """Return the columns and the options of an edge store's endpoints, weights and features."""
    columns = dict(zip(("source", "target"), _array(store, "edge_index"), strict=True))
    options: dict[str, Any] = {"source": "source", "target": "target", "directed": directed}
    if (weights := _array(store, "edge_weight")) is not None:
        columns["weight"] = weights
        options["weight"] = "weight"
    attributes = _array(store, "edge_attr")
    components = () if attributes is None else np.atleast_2d(attributes.T)
    features = {f"edge_attr {number}": column for number, column in enumerate(components)}
    return columns | features, options | {"edge_features": list(features)}


def _pyg_labels(y: np.ndarray) -> tuple[Columns, dict[str, Any]]:
    """Convert a 2D `y` to columns and options. A negative class index means unlabelled."""
    if y.shape[1] > 1:
        columns = {str(number): column for number, column in enumerate(y.T)}
        return columns, {"label": list(columns)}
    # In PyG, classes are integers, except that binary labels are often floats.
    is_regression = y.dtype.kind == "f" and not np.isin(np.nan_to_num(y), (0, 1)).all()
    column = pa.array(y[:, 0], mask=(y[:, 0] < 0) & (y.dtype.kind == "i"))
    kind = "regression" if is_regression else "classification"
    return {"y": column}, {"label": "y", "label_kind": kind}


def _from_pyg_collection(graphs: Sequence[Any]) -> GraphTables:
    """Number the graphs from 0, and their nodes consecutively across all graphs."""
    optional = {"x", "y", "edge_attr", "edge_weight"}
    if len({frozenset(data.keys()) & optional for data in graphs}) > 1:
        raise GraphmillError(
            "The graphs differ in which of x, y, edge_attr and edge_weight they have."
        )
    sizes = [data.num_nodes for data in graphs]
    directed = any(data.is_directed() for data in graphs)
    parts = [_pyg_edges(data, directed) for data in graphs]
    edges = {name: np.concatenate([columns[name] for columns, _ in parts]) for name in parts[0][0]}
    offsets = np.repeat(np.cumsum(sizes) - sizes, [len(columns["source"]) for columns, _ in parts])
    edges |= {name: edges[name] + offsets for name in ("source", "target")}
    nodes = {"id": np.arange(sum(sizes)), "graph": np.repeat(np.arange(len(graphs)), sizes)}
    options = parts[0][1] | {"id": "id", "graph": "graph", "features": []}
    xs, ys = ([_array(data, name) for data in graphs] for name in ("x", "y"))
    matrix = None if xs[0] is None else np.concatenate(xs)
    if ys[0] is None:
        return GraphTables(nodes, edges, options, matrix)
    if any(y.ndim and len(y) != 1 for y in ys):
        raise GraphmillError("In a list of graphs, each y must be the graph's label, in one row.")
    labels, label_options = _pyg_labels(np.stack([y.ravel() for y in ys]))
    table = {"graph": np.arange(len(graphs))} | labels
    return GraphTables(nodes, edges, options | label_options, matrix, table)
