"""From a node table and an edge table to a graph, with what it takes to encode new ones."""

import logging
from dataclasses import replace

import numpy as np

from graphmill.datasets.tables.ends import read_edges
from graphmill.datasets.tables.features import encode, feature_kinds, fit_encoders, picked, stacked
from graphmill.datasets.tables.files import read_table
from graphmill.datasets.tables.labels import label_columns, looks_measured, read_labels, read_roles
from graphmill.datasets.tables.links import link
from graphmill.datasets.tables.matrices import read_matrix
from graphmill.datasets.tables.suspects import LabelProbe, is_unique
from graphmill.datasets.tables.table import Table
from graphmill.errors import GraphmillError
from graphmill.graph.featureless import with_stand_in
from graphmill.graph.record import FeatureMatrix, Graph, Nodes, Role
from graphmill.study.tables import COLUMN_SPLIT, NodeTable, Tables
from graphmill.tasks.splits import random_splits

# What a model remembers of the settings, to read new tables as it did the old.
FILE_KEYS = {"header", "encoding", "decimal"}
NODE_KEYS = FILE_KEYS | {"id", "date_format", "separator"}
EDGE_KEYS = FILE_KEYS | {"source", "target", "weight", "directed", "unknown_nodes"}

log = logging.getLogger(__name__)


def read_nodes(file: NodeTable, wanted: list[str]) -> Table:
    return replace(read_table(file, wanted), date_format=file.date_format)


def read_graph_tables(settings: Tables) -> Graph:
    nodes = read_nodes(settings.nodes, [settings.nodes.id, *label_columns(settings.nodes)])
    ids, path = nodes[settings.nodes.id], settings.nodes.feature_file
    edges = read_edges(settings.edges, ids.cells)
    return assemble(nodes, edges, read_matrix(path, ids) if path else None, settings)


def assemble(listed: Table, edges: Table, matrix: FeatureMatrix | None, settings: Tables) -> Graph:
    """`matrix` holds further features, with a row for each row of the node table."""
    linked = link([listed[settings.nodes.id]], [edges], settings.edges)
    table = listed.take(linked.rows)
    kinds = feature_kinds(table, settings.nodes)
    nodes = replace(_labelled(table, settings.nodes), ids=linked.ids)
    encoders = fit_encoders(table, kinds, _shown(nodes, settings))
    blocks, probe = encode(table, encoders), LabelProbe(nodes)
    for name, block in blocks.items():
        if probe.given_away_by(block):
            log.warning(
                "%s gives the label away. Take it out of `features` unless new nodes will have it.",
                table[name].title,
            )
        elif is_unique(table[name], kinds[name]):
            log.warning(
                "%s is unique per row. Take it out of `features` if it only names the row.",
                table[name].title,
            )
    parts = [*blocks.values(), *([] if matrix is None else [picked(matrix, linked.rows)])]
    encoding = {
        "nodes": settings.nodes.model_dump(include=NODE_KEYS),
        "edges": settings.edges.model_dump(include=EDGE_KEYS),
        "columns": encoders,
        "matrix": 0 if matrix is None else matrix.shape[1],
    }
    nodes = replace(nodes, features=stacked([nodes.features, *parts], axis=1), encoding=encoding)
    graph = Graph({"node": nodes}, {"edge": linked.edges}, linked.cleaned)
    return with_stand_in(graph, settings.nodes.featureless)


def _labelled(table: Table, settings: NodeTable) -> Nodes:
    """The nodes with their labels and their split, but no features yet."""
    ids, label = table[settings.id], table[label_columns(settings)[0]]
    if settings.header and not ids.name.isdecimal():
        ids.forbid(
            ids.holds(ids.name) & label.holds(label.name),
            "begins a second header. Remove that row.",
        )
    if (
        not settings.label_kind
        and settings.labels_are() == "classification"
        and looks_measured(label)
    ):
        raise GraphmillError(
            f"{label.title} holds many different numbers. Set `label_kind` to regression to "
            "predict them as numbers, or to classification if they stand for classes."
        )
    labels, none = read_labels(table, settings), np.empty((len(table), 0), np.float32)
    nodes = Nodes(ids.cells, none, *labels, logarithm=settings.logarithm)
    if settings.split:
        return replace(
            nodes, splits={COLUMN_SPLIT: read_roles(table[settings.split], nodes.labelled)}
        )
    return nodes


def _shown(nodes: Nodes, settings: Tables) -> np.ndarray:
    """The rows that encoders may learn from: under an inductive split, not those that it hides."""
    split = settings.held_out
    if split is None:
        return np.ones(len(nodes), bool)
    roles = nodes.splits[split] if isinstance(split, str) else random_splits(nodes, split)
    return roles[0] < Role.VALIDATION
