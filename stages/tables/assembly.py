"""From node tables and edge tables to a graph, with what it takes to encode new ones."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from graphmill.errors import GraphmillError, unknown
from graphmill.graph.build import build_nodes
from graphmill.graph.collection import collected
from graphmill.graph.flatten import joined
from graphmill.graph.heterogeneous import build_heterogeneous
from graphmill.graph.record import Graph, Nodes, Role
from graphmill.settings.random_split import RandomSplit
from graphmill.settings.strict import Strict
from graphmill.settings.tables import EdgeTable, Kind, LabelledTable, NodeTable
from graphmill.storage.artifact import Artifact, Metadata
from graphmill.tables.collection import graph_index_of, qualified, qualified_edges, read_graphs
from graphmill.tables.edge_columns import filled
from graphmill.tables.features import (
    edge_encoders,
    edge_features,
    encode,
    feature_kinds,
    fit_encoders,
    picked,
    stacked,
)
from graphmill.tables.labels import labelled_rows
from graphmill.tables.links import EdgeSource, Numbered, link_types
from graphmill.tables.sources import NodeSource, read_sources
from graphmill.tables.suspects import LabelProbe, is_unique
from graphmill.tables.table import Table
from graphmill.tasks.splits.stratified import random_splits

# What a model remembers of the settings, to read new tables as it did the old.
FILE_KEYS = {"header", "encoding", "decimal"}
NODE_KEYS = FILE_KEYS | {"id", "graph", "date_format", "separator"}
EDGE_KEYS = FILE_KEYS | {
    "source",
    "target",
    "weight",
    "graph",
    "directed",
    "unknown_nodes",
    "date_format",
}

log = logging.getLogger(__name__)


class Tables(Strict):
    """`held_out` is an inductive problem's split, whose hidden rows no encoder may learn from."""

    nodes: list[NodeTable]
    edges: list[EdgeTable]
    graphs: LabelledTable | None = None
    held_out: RandomSplit | Literal["column"] | None = None


def read_graph_tables(settings: Tables) -> Graph:
    nodes, edges = read_sources(settings.nodes, settings.edges)
    if nodes and nodes[0].settings.graph and settings.edges[0].graph:
        file = nodes[0].settings
        nodes = [nodes[0]._replace(table=qualified(nodes[0].table, file.graph or "", file.id))]
    within = [(file, qualified_edges(file, table)) for file, table in edges]
    return assemble(nodes, within, settings.held_out, settings.graphs)


def assemble(
    sources: Sequence[NodeSource],
    edges: Sequence[tuple[EdgeTable, Table]],
    held_out: RandomSplit | str | None = None,
    graphs: LabelledTable | None = None,
) -> Graph:
    given = {source.settings.type: source for source in sources}
    columns = {name: [own.table[own.settings.id]] for name, own in given.items()}
    encoders = [edge_encoders(table, file) for file, table in edges]
    numbered, relations, cleaned = link_types(
        columns,
        [
            EdgeSource(file, [table], edge_features([table], own))
            for (file, table), own in zip(edges, encoders, strict=True)
        ],
    )
    tables = {name: own.table.take(numbered[name].rows) for name, own in given.items()}
    kinds = {name: feature_kinds(tables[name], own.settings) for name, own in given.items()}
    types = {
        name: replace(labelled_rows(tables[name], given[name].settings), ids=own.ids)
        if name in given
        else build_nodes(np.empty((len(own.ids), 0)), ids=own.ids)
        for name, own in numbered.items()
    }
    for (name, nodes), shown in zip(types.items(), _shown(types, held_out), strict=True):
        if name in given:
            source = given[name]._replace(table=tables[name])
            types[name] = _with_features(nodes, source, kinds[name], numbered[name], shown)
    read_as = {file.relation: file.model_dump(include=EDGE_KEYS) for file, _ in edges}
    if len(types) == len(read_as) == 1:  # only an ordinary graph's model reads new tables
        ((name, nodes),), (keys,) = types.items(), read_as.values()
        of_edges = {"edges": keys, "edge_columns": encoders[0]}
        types[name] = replace(nodes, encoding=nodes.encoding | of_edges)
    stand_ins = dict.fromkeys(types, "structure" if held_out else "auto")
    stand_ins |= {name: own.settings.featureless for name, own in given.items()}
    graph = build_heterogeneous(types, dict(zip(read_as, relations, strict=True)), stand_ins)
    for name, own in given.items():
        if own.settings.graph:
            ids, graph_index = graph_index_of(filled(tables[name][own.settings.graph]).cells)
            graph = collected(graph, read_graphs(graphs, ids), graph_index)
    return replace(graph, cleaned=graph.cleaned | cleaned, edge_tables=read_as)


def _with_features(
    nodes: Nodes, source: NodeSource, kinds: dict[str, Kind], numbered: Numbered, shown: np.ndarray
) -> Nodes:
    settings, table, matrix = source
    if settings.encoders_from:
        borrowed = _borrowed(settings.encoders_from, settings.type)
        encoders, kinds = borrowed, {name: metadata["kind"] for name, metadata in borrowed.items()}
    else:
        encoders = fit_encoders(table, kinds, shown)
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
    parts = [*blocks.values(), *([] if matrix is None else [picked(matrix, numbered.rows)])]
    encoding = {
        "nodes": settings.model_dump(include=NODE_KEYS),
        "columns": encoders,
        "matrix": 0 if matrix is None else matrix.shape[1],
    }
    return replace(nodes, features=stacked([nodes.features, *parts], axis=1), encoding=encoding)


def _borrowed(path: str, node_type: str) -> dict[str, Metadata]:
    types = Artifact(path, "model").metadata["node_types"]
    if node_type not in types:
        raise GraphmillError(f"`encoders_from`: {path}: {unknown('node type', node_type, types)}")
    return types[node_type].get("columns", {})


def _shown(types: dict[str, Nodes], split: RandomSplit | str | None) -> list[np.ndarray]:
    """Each type's rows that encoders may learn from: not those that an inductive split hides."""
    if split is None:
        return [np.ones(len(nodes), bool) for nodes in types.values()]
    nodes = joined(list(types.values()))
    roles = nodes.splits[split] if isinstance(split, str) else random_splits(nodes, split)
    return np.split(roles[0] < Role.VALIDATION, np.cumsum(list(map(len, types.values())))[:-1])
