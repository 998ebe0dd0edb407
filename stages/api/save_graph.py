"""`graphmill.save_graph`: writing a graph of Python objects to a file that a study can name."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

from scipy import sparse

from ..audit.exclusion import audited_graph, with_edge_leaks
from ..errors import GraphmillError, unknown
from ..graph.build import with_warnings
from ..io.sources import InMemory
from ..io.table import UNNAMED, Table
from ..io.typed import table_from_columns
from ..io.vocabulary import names_matching
from ..schema.keys import choose_id, id_candidates
from ..settings.audit import HeldOut
from ..settings.schema import Schema
from ..settings.tables import COLUMN_SPLIT, EdgeTable, Kind, NodeTable, settings_from
from ..settings.task import SplitSettings
from ..storage.graphs import write_graph
from .frames import Inputs, columns_of
from .graph_objects import GraphTables, adjacency_tables, graph_tables

# The settings that apply only to the tables that a study lists itself.
STUDY_KEYS = {"path", "sheet", "header", "encoding", "quotes", "feature_file", "encoders_from"}
STUDY_KEYS |= {"type", "source_type", "target_type", "graph"}


def save_graph(
    path: str | PathLike[str],
    graph: Any,
    nodes: Any = None,
    *,
    matrix: Any = None,
    edge_features: Sequence[str] = (),
    trust: Sequence[str] = (),
    **keys: Any,
) -> None:
    """Write a graph to the file that a study names under `graph`.

    Args:
        path: The file to write.
        graph: A pandas DataFrame of edges, a scipy sparse adjacency matrix whose element [u, v] is
            an edge from u to v, a networkx graph, or a PyTorch Geometric `Data`.
        nodes: A DataFrame with a row per node. For networkx and PyG it replaces their attributes.
        matrix: Further features, as a numpy or scipy matrix with a row per node.
        edge_features: The edge columns or attributes that are features. PyG's are its `edge_attr`.
        trust: The columns to keep whatever the leakage audit finds.
        **keys: The keys of a study's `nodes` and `edges`, such as `label="segment"`. Without `id`,
            the ids are the column called id, or else the column or index that the edges refer to.

    Example:
        >>> save_graph("friends.h5", edges, nodes, label="segment", weight="amount")
    """
    allowed = (NodeTable.model_fields.keys() | EdgeTable.model_fields.keys()) - STUDY_KEYS
    if extra := keys.keys() - allowed:
        raise GraphmillError(f"save_graph: {unknown('argument', min(extra), allowed)}")
    node_columns = None if nodes is None else columns_of(nodes)
    tables = _tables(graph, node_columns, keys.get("id"))
    if (columns := node_columns or tables.nodes) is None:
        raise GraphmillError("save_graph needs `nodes`: a DataFrame with the ids and the labels.")
    replaced = ("id", "features") if node_columns else ()
    keys = {key: value for key, value in tables.options.items() if key not in replaced} | keys
    inputs = Inputs()
    matrix = tables.matrix if matrix is None else matrix
    feature_file = None if matrix is None else inputs.add_matrix(matrix, "matrix")
    node_settings = settings_from(
        NodeTable, keys, path="nodes", feature_file=feature_file, time=None
    )
    features = edge_features or keys.get("edge_features", [])
    edge_settings = settings_from(EdgeTable, keys, path="edges", features=features)
    node_table = table_from_columns("nodes", columns)
    edge_table = table_from_columns("edges", tables.edges)
    node_kinds, edge_kinds = _kinds_by_table(node_settings.kinds, node_table, edge_table)
    node_settings = node_settings.model_copy(update={"kinds": node_kinds})
    edge_settings = edge_settings.model_copy(update={"kinds": edge_kinds})
    if "id" not in keys and not names_matching("id", node_table.names):
        node_settings, node_table = _with_id(node_settings, node_table, edge_settings, edge_table)
    sources = inputs.sources | {"nodes": InMemory(node_table), "edges": InMemory(edge_table)}
    trusted = [trust] if isinstance(trust, str) else list(trust)
    schema = Schema(nodes=[node_settings], edges=[edge_settings], trust=trusted)
    split = COLUMN_SPLIT if node_settings.split else SplitSettings()
    held_out = HeldOut(split=split, edges=not node_settings.label)
    built = with_warnings(lambda: audited_graph(schema, held_out, sources))
    if node_settings.label:
        built = with_edge_leaks(built, schema, sources)
    write_graph(str(path), built, {})


def _tables(graph: Any, nodes: dict[str, Any] | None, id_column: str | None) -> GraphTables:
    if sparse.issparse(graph):
        return adjacency_tables(graph, nodes, id_column)
    if hasattr(graph, "columns"):
        return GraphTables(None, columns_of(graph), {})
    tables = graph_tables(graph, id_column or "id")
    if tables is None or "graph" in tables.options:
        raise GraphmillError(
            "save_graph takes a DataFrame of edges, a scipy sparse matrix, a networkx graph or one "
            f"PyG Data with an edge_index, and not {type(graph).__name__}. `fit` also takes a "
            "HeteroData or several graphs."
        )
    return tables


def _kinds_by_table(
    kinds: dict[str, Kind], nodes: Table, edges: Table
) -> tuple[dict[str, Kind], dict[str, Kind]]:
    """Give each table the kinds of its columns. The node table refuses those that neither has."""
    of_edges = {name: kind for name, kind in kinds.items() if not edges.missing_columns([name])}
    only_of_edges = nodes.missing_columns(of_edges)
    return {name: kind for name, kind in kinds.items() if name not in only_of_edges}, of_edges


def _with_id(
    settings: NodeTable, table: Table, edge_settings: EdgeTable, edges: Table
) -> tuple[NodeTable, Table]:
    candidates = id_candidates(table, map(table.find, settings.label_columns))
    name = choose_id(table, candidates, edges, edge_settings)
    if name != UNNAMED:
        return settings.model_copy(update={"id": name}), table
    # New tables will need a name for the column.
    return settings, replace(table, content=table.content.rename_columns({UNNAMED: settings.id}))
