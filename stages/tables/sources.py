"""Reading the node tables and edge tables of a graph, for training or for prediction."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from graphmill.graph.record import FeatureMatrix
from graphmill.settings.tables import EdgeTable, File, NodeTable, settings_from
from graphmill.tables.ends import read_edges
from graphmill.tables.files import read_table
from graphmill.tables.labels import label_columns
from graphmill.tables.matrices import read_matrix
from graphmill.tables.table import TEXT, Table


class NodeSource(NamedTuple):
    """A node table. `matrix` holds further features, with a row for each of its rows."""

    settings: NodeTable
    table: Table
    matrix: FeatureMatrix | None


class EdgeSource(NamedTuple):
    settings: EdgeTable
    table: Table


class KnownNodes(NamedTuple):
    """What a trained model knows of a node type: its ids, and the width of its feature file."""

    ids: pa.Array
    matrix_width: int | None


def read_sources(
    node_files: Sequence[NodeTable],
    edge_files: Sequence[EdgeTable],
    known: Mapping[str, KnownNodes] | None = None,
) -> tuple[list[NodeSource], list[EdgeSource]]:
    """Several files may be of one type. `known` is given, by type, when a model reads new files."""
    known = known or {}
    ids = {name: [nodes.ids] for name, nodes in known.items()}
    nodes = []
    for file in node_files:
        table = read_table(file, [file.id, *label_columns(file), *(file.features or [])])
        width = known[file.type].matrix_width if file.type in known else None
        matrix = (
            read_matrix(file.feature_file, table[file.id], width) if file.feature_file else None
        )
        nodes.append(NodeSource(file, table, matrix))
        ids.setdefault(file.type, []).append(table[file.id].cells)
    edges = []
    for edge_file in edge_files:
        listed = pa.concat_arrays(ids.get(edge_file.source_type, [pa.array([], TEXT)]))
        edges.append(EdgeSource(edge_file, read_edges(edge_file, listed)))
    return nodes, edges


def settings_like(
    schema: type[File], trained: Mapping[str, Any], flags: Mapping[str, Any], **keys: Any
) -> File:
    """The settings of a new file: those of the training file, unless the user's flags differ."""
    if schema is EdgeTable and "source" in flags:
        keys = {"header": not flags["source"].isdecimal()} | keys
    return settings_from(schema, {**trained, **flags}, **keys)
