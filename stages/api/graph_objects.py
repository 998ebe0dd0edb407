"""Converting networkx, scipy and PyG graphs to tables, without importing networkx or PyG."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from ..errors import GraphmillError
from ..io.networks import edge_columns, node_columns
from ..io.typed import table_from_columns
from ..io.vocabulary import ID_LIKE, ROW_COUNTER, names_matching
from ..logs import get_logger
from ..schema.options import LABEL_OPTIONS, TASK_OPTIONS, TASKS
from ..settings.schema import Schema
from ..settings.tables import EdgeTable, NodeTable
from .frames import Inputs

MASKS = {"train_mask": "train", "val_mask": "validation", "test_mask": "test"}
# The attributes of PyG that are converted by their meaning. Any other becomes a column.
STANDARD_ATTRIBUTES = {"x", "y", "edge_index", "edge_attr", "edge_weight", "num_nodes", *MASKS}
ONE_NODE_TYPE = (
    "A networkx graph or a PyG Data has one node type, and here several are needed, such as users "
    "and items. Give tables, or a HeteroData."
)

Columns = dict[str, Any]

log = get_logger(__name__)


class GraphTables(NamedTuple):
    """The tables of a graph with one node type.

    options: the options of `fit` that the object implies, such as `directed`
    matrix:  the node feature matrix
    graphs:  the table of graph labels and features, if it is a collection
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
        unused = TASK_OPTIONS - {*task.options, "relation"}
        if task.label == "forbidden" or task.level == "edges":
            unused |= set(LABEL_OPTIONS)
        options = {key: value for key, value in self.options.items() if key not in unused}
        graphs = self.graphs if task.level == "graphs" and task.label == "required" else None
        if self.graphs and not graphs:
            options["features"] = [name for name in options["features"] if name not in self.graphs]
        edges = self.edges
        if "edge_features" in unused and (names := self.options.get("edge_features")):
            log.warning("The task '%s' reads no edge features: %s.", task_name, ", ".join(names))
            edges = {name: column for name, column in edges.items() if name not in names}
        return self._replace(edges=edges, options=options | {"same_type": True}, graphs=graphs)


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
    others = _other_attributes([graph], nodes=[graph.num_nodes], edges=[graph.num_edges])
    nodes, node_options = _pyg_nodes(graph, others["nodes"])
    edges, edge_options = _pyg_edges([graph], _is_directed(graph), others["edges"])
    return GraphTables(nodes, edges, node_options | edge_options, _array(graph, "x"))


def heterogeneous_schema(data: Any, inputs: Inputs) -> Schema:
    """Add the tables of a PyG `HeteroData` to the inputs, and return their schema."""
    nodes = []
    for name in data.node_types:
        others = _other_attributes([data[name]], nodes=[data[name].num_nodes])
        columns, options = _pyg_nodes(data[name], others["nodes"])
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
        others = _other_attributes([store], edges=[store.num_edges])
        directed = source == target and store.is_directed()
        columns, options = _pyg_edges([store], directed, others["edges"])
        name = f"{source}-{relation}-{target}"
        options["features"] = options.pop("edge_features")
        options["features"] += filter(None, [options.pop("relation", None)])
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


def _other_attributes(stores: Sequence[Any], **sizes: list[int]) -> dict[str, Columns]:
    """Make a column of each attribute that is not standard, in the table that its length fits.

    `sizes` has each store's number of rows in the tables `nodes`, `edges` and `graphs`.
    """
    tables: dict[str, Columns] = {name: {} for name in sizes}
    for key in sorted(set(stores[0].keys()) - STANDARD_ATTRIBUTES):
        try:
            arrays = [np.atleast_1d(_array(store, key)) for store in stores]
            fitting = [name for name in sizes if sizes[name] == list(map(len, arrays))]
            if not fitting and "graphs" in sizes:
                arrays, fitting = [array.reshape(1, -1) for array in arrays], ["graphs"]
            values = np.concatenate(arrays)
        except ValueError:  # The shapes differ.
            fitting = []
        if not fitting or values.dtype.kind not in "biufU" or not values.size:
            log.warning("The attribute %r is not used: it fits no node, edge or graph.", key)
            continue
        column = pa.array(values.ravel())
        if len(column) > len(values):
            column = pa.FixedSizeListArray.from_arrays(column, len(column) // len(values))
        table = "edges" if "edge" in key and "edges" in fitting else fitting[0]
        tables[table][key] = column.dictionary_encode() if key == "node_type" else column
    return tables


def _feature_names(columns: Columns) -> list[str]:
    """List the attributes that are features. Indices, masks and unique names are not."""
    unused = names_matching(f"{ID_LIKE}|{ROW_COUNTER}|.* (mask|idx)|split|batch", columns)
    unused += [n for n, c in columns.items() if c.type == pa.string() and len(c.unique()) == len(c)]
    if unused:
        log.warning("These attributes identify rows, and are no features: %s.", ", ".join(unused))
    return [name for name in columns if name not in unused]


def _is_directed(data: Any) -> bool:
    """Check whether any edge lacks a reverse with the same attributes and `edge_type`."""
    if data.is_directed() or "edge_type" not in data:
        return bool(data.is_directed())
    triples = np.vstack([_array(data, "edge_index"), _array(data, "edge_type").ravel()])
    return not np.array_equal(np.unique(triples, axis=1), np.unique(triples[[1, 0, 2]], axis=1))


def _pyg_nodes(store: Any, others: Columns) -> tuple[Columns, dict[str, Any]]:
    """Return the columns and the options of a node store's ids, labels, masks and `others`."""
    columns: Columns = others | {"id": np.arange(store.num_nodes)}
    options: dict[str, Any] = {"id": "id", "features": _feature_names(others)}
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


def _pyg_edges(
    stores: Sequence[Any], directed: bool, others: Columns
) -> tuple[Columns, dict[str, Any]]:
    """Return the columns and the options of the edges in the stores, with their `others`."""
    endpoints = np.hstack([_array(store, "edge_index") for store in stores])
    columns = others | dict(zip(("source", "target"), endpoints, strict=True))
    options: dict[str, Any] = {"source": "source", "target": "target", "directed": directed}
    if (weights := _concatenated(stores, "edge_weight")) is not None:
        columns["weight"] = weights
        options["weight"] = "weight"
    roles = {"edge_type": "relation", "edge_time": "time", "time": "time", "weight": "weight"}
    options |= {roles[name]: name for name in roles if name in others}
    attributes = _concatenated(stores, "edge_attr")
    components = () if attributes is None else np.atleast_2d(attributes.T)
    features = {f"edge_attr {number}": column for number, column in enumerate(components)}
    names = _feature_names({n: c for n, c in others.items() if n not in (*roles, "edge_label")})
    return columns | features, options | {"edge_features": [*features, *names]}


def _concatenated(stores: Sequence[Any], name: str) -> np.ndarray | None:
    arrays = [_array(store, name) for store in stores]
    return None if arrays[0] is None else np.concatenate(arrays)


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
    n_edges = [data.num_edges for data in graphs]
    others = _other_attributes(graphs, nodes=sizes, edges=n_edges, graphs=[1] * len(graphs))
    edges, options = _pyg_edges(graphs, any(map(_is_directed, graphs)), others["edges"])
    if time := options.pop("time", None):  # Whole graphs are not split by time.
        options["edge_features"].append(time)
    offsets = np.repeat(np.cumsum(sizes) - sizes, n_edges)
    edges |= {name: edges[name] + offsets for name in ("source", "target")}
    nodes = {"id": np.arange(sum(sizes)), "graph": np.repeat(np.arange(len(graphs)), sizes)}
    nodes = others["nodes"] | nodes
    features = _feature_names(others["nodes"] | others["graphs"])
    options |= {"id": "id", "graph": "graph", "features": features}
    matrix = _concatenated(graphs, "x")
    table = others["graphs"] | {"graph": np.arange(len(graphs))}
    ys = [_array(data, "y") for data in graphs]
    if ys[0] is None:
        return GraphTables(nodes, edges, options, matrix, table if others["graphs"] else None)
    if any(y.ndim and len(y) != 1 for y in ys):
        raise GraphmillError("In a list of graphs, each y must be the graph's label, in one row.")
    labels, label_options = _pyg_labels(np.stack([y.ravel() for y in ys]))
    return GraphTables(nodes, edges, options | label_options, matrix, table | labels)
