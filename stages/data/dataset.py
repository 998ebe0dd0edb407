"""Reading the node tables and edge tables of a graph, for training or for prediction."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from ..graph.record import FeatureMatrix
from ..io.delimited import WINDOWS
from ..io.ends import read_edges
from ..io.files import read_table
from ..io.ids import NO_IDS
from ..io.stray_rows import without_node_totals
from ..io.table import Table
from ..settings.tables import EdgeTable, File, NodeTable, TableFile, settings_from
from .bipartite import check_one_type
from .features import has_no_key
from .labels import label_columns
from .matrices import read_feature_file

log = logging.getLogger(__name__)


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
    tables = [
        read_table(file, [file.id, *label_columns(file), *(file.features or []), *file.links])
        for file in node_files
    ]
    ids = {name: [nodes.ids] for name, nodes in (known or {}).items()}
    for file, table in zip(node_files, tables, strict=True):
        if not has_no_key(file, table):
            ids.setdefault(file.type, []).append(table[file.id].cells)
        _mention_encoding(file, table)
    edges = []
    for edge_file in edge_files:
        types = dict.fromkeys([edge_file.source_type, edge_file.target_type])
        listed = pa.concat_arrays([NO_IDS, *(part for name in types for part in ids.get(name, []))])
        table = read_edges(edge_file, listed)
        _mention_encoding(edge_file, table)
        if known is None:
            id_name = next((file.id for file in node_files if file.type in types), None)
            check_one_type(edge_file, table, listed, id_name)
        edges.append(EdgeSource(edge_file, table))
    widths = {name: nodes.matrix_width for name, nodes in (known or {}).items()}
    nodes = [
        node_source(file, table, edges, widths.get(file.type))
        for file, table in zip(node_files, tables, strict=True)
    ]
    return nodes, edges


def node_source(
    file: NodeTable, table: Table, edges: Sequence[EdgeSource], matrix_width: int | None = None
) -> NodeSource:
    """The table less any row of totals, with its feature file."""
    if not has_no_key(file, table):
        table = without_node_totals(table, file.id, [source.table for source in edges])
    if not file.feature_file:
        return NodeSource(file, table, None)
    return NodeSource(
        file, table, read_feature_file(file.feature_file, table[file.id], matrix_width)
    )


def settings_like(
    schema: type[File], trained: Mapping[str, Any], flags: Mapping[str, Any], **keys: Any
) -> File:
    """The settings of a new file: those of the training file, unless the user's flags differ."""
    inherited = dict(trained)
    # That one file was Unicode says nothing about another that is not.
    if inherited.get("encoding") in ("utf-8", "utf-8-sig", "utf-16", "utf-32"):
        del inherited["encoding"]
    if schema is EdgeTable and "source" in flags:
        inherited.pop("header", None)
    return settings_from(schema, inherited | dict(flags), **keys)


def _mention_encoding(file: TableFile, table: Table) -> None:
    if table.encoding == WINDOWS and not file.encoding:
        log.warning(
            "%s is not UTF-8, and is read as %s. If it has another `encoding`, give that.",
            file.path,
            WINDOWS,
        )
