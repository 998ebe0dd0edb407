"""From node tables and edge tables to a graph.

`assemble` fits the encoders and reads the labels. `graphmill.data.builder` takes the same steps
with a trained model's encoders.
"""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from ..errors import GraphmillError, unknown
from ..graph.build import Edges, build_nodes
from ..graph.events import Events
from ..graph.heterogeneous import build_heterogeneous
from ..graph.record import Encoding, FeatureMatrix, Graph, Nodes
from ..io.ids import NO_IDS
from ..settings.strict import Strict
from ..settings.tables import EdgeTable, LabelledTable, NodeTable, TableFile
from ..settings.targets import DerivedTargets, TargetTable
from ..storage.models import read_model
from .cells import kept_cells, texts_of
from .collection import as_collection, within_graphs
from .dataset import EdgeSource, NodeSource, read_sources
from .edge_columns import edge_labels, edge_times, edge_weights, is_dated
from .features import (
    edge_encoders,
    edge_features,
    encode,
    feature_kinds,
    fit_encoders,
    picked,
    stacked,
)
from .foreign_keys import link_sources, with_ids
from .labels import labelled_rows
from .links import Ends, Numbered, link
from .relations import by_relation, require_distinct
from .suspects import LabelProbe, is_unique

# What a model remembers of the settings, to read new tables as it did the old.
FILE_KEYS = set(TableFile.model_fields) - {"path"}
NODE_KEYS = FILE_KEYS | {"id", "graph", "separator", "links", "unknown_nodes", "time"}
EDGE_KEYS = FILE_KEYS | {"source", "target", "weight", "time", "graph", "directed", "unknown_nodes"}
EDGE_KEYS |= {"relation"}

log = logging.getLogger(__name__)


class Tables(Strict):
    """In an `inductive` problem, training sees nothing of the held-out nodes.

    The tables of a `forecast` are read as a database, by `graphmill.database`. With `texts`, the
    nodes keep their features as text too, for lists to show.
    """

    nodes: list[NodeTable]
    edges: list[EdgeTable]
    targets: TargetTable | DerivedTargets | None = None
    forecast: bool = False
    graphs: LabelledTable | None = None
    inductive: bool = False
    texts: bool = False


def read_graph_tables(settings: Tables) -> Graph:
    nodes, edges = read_sources(settings.nodes, settings.edges)
    graph = assemble(nodes, edges, settings.graphs, settings.inductive, settings.texts)
    return graph if settings.inductive else graph.without_cells()


def assemble(
    nodes: Sequence[NodeSource],
    edges: Sequence[EdgeSource],
    graphs: LabelledTable | None = None,
    inductive: bool = False,
    texts: bool = False,
) -> Graph:
    """There is at most one table for each node type."""
    nodes = list(map(with_ids, nodes))
    nodes, edges = within_graphs(nodes, [*edges, *link_sources(nodes)])
    sources = {source.settings.type: source for source in nodes}
    id_columns = {name: [table[file.id]] for name, (file, table, _) in sources.items()}
    ids = pa.concat_arrays([NO_IDS, *(column.cells for (column,) in id_columns.values())])
    edges = [part for source in edges for part in by_relation(source, ids)]
    require_distinct(edges)
    named = {name for file, _ in edges for name in (file.source_type, file.target_type)}
    linked = link(id_columns, edges, {}, named - sources.keys())

    node_types = {}
    for name, numbered in linked.nodes.items():
        if name in sources:
            node_types[name] = _nodes(sources[name], numbered)
            if texts:
                node_types[name] = _with_texts(node_types[name], sources[name], numbered)
        elif len(numbered.ids):
            node_types[name] = build_nodes(np.empty((len(numbered.ids), 0)), ids=numbered.ids)
        else:
            file = next(t.file for s, t in edges if name in (s.source_type, s.target_type))
            raise GraphmillError(f"{file} has no rows, and so there is no {name}.")
    relations = {
        source.settings.name: _relation(source, ends)
        for source, ends in zip(edges, linked.ends, strict=True)
    }
    stand_ins = dict.fromkeys(node_types, "structure" if inductive else "auto")
    stand_ins |= {name: source.settings.featureless for name, source in sources.items()}
    graph = build_heterogeneous(node_types, relations, stand_ins)
    graph = as_collection(graph, nodes, linked, graphs)
    return replace(graph, cleaned=graph.cleaned | linked.cleaned)


def read_events(
    source: EdgeSource, ends: Ends, encoding: Encoding, labels: np.ndarray | None = None
) -> Events:
    """The rows whose two ends are nodes."""
    settings, table = source
    events = Events(
        ends.sources,
        ends.destinations,
        weights=edge_weights(table[settings.weight]) if settings.weight else None,
        features=edge_features([table], encoding.columns),
        times=edge_times(table[settings.time]) if settings.time else None,
        labels=labels,
        rows=None if labels is None else table.rows.astype(np.int64),
    )
    return events.take(ends.known)


def _relation(source: EdgeSource, ends: Ends) -> Edges:
    settings, table = source
    labels, classes = edge_labels(table, settings)
    keys = settings.model_dump(include=EDGE_KEYS) | {"ends": ends.names}
    encoding = Encoding(keys, edge_encoders(table, settings))
    return Edges(
        settings.source_type,
        settings.target_type,
        read_events(source, ends, encoding, labels),
        directed=settings.directed,
        repeats=settings.repeats,
        classes=classes,
        dated=settings.time is not None and is_dated(table[settings.time]),
        encoding=encoding,
    )


def _nodes(source: NodeSource, numbered: Numbered) -> Nodes:
    """A node that the table does not list gets a row of empty cells."""
    settings, table, matrix = source
    table = table.take(numbered.rows)
    kinds = feature_kinds(table, settings)
    nodes = replace(labelled_rows(table, settings), ids=numbered.ids)
    if settings.encoders_from:
        encoders = _borrowed(settings.encoders_from, settings.type).columns
    else:
        encoders = fit_encoders(table, kinds, np.ones(len(table), bool))
    blocks = encode(table, encoders)
    probe = LabelProbe(nodes)
    for name, block in blocks.items():
        if probe.given_away_by(block):
            log.warning(
                "%s gives the label away. Take it out of `features` unless new nodes will have it.",
                table[name].title,
            )
        elif name in kinds and name not in settings.show and is_unique(table[name], kinds[name]):
            log.warning(
                "%s is unique per row. Take it out of `features` if it only names the row.",
                table[name].title,
            )
    parts: list[FeatureMatrix] = [nodes.features, *blocks.values()]
    parts += [] if matrix is None else [picked(matrix, numbered.rows)]
    width = 0 if matrix is None else matrix.shape[1]
    fitted_here = {name: kinds[name] for name in encoders if not settings.encoders_from}
    return replace(
        nodes,
        features=stacked(parts, axis=1),
        encoding=Encoding(settings.model_dump(include=NODE_KEYS), encoders, width),
        cells=kept_cells(table, fitted_here) if fitted_here else None,
    )


def _with_texts(nodes: Nodes, source: NodeSource, numbered: Numbered) -> Nodes:
    settings, table, _ = source
    shown = [table.find(name) for name in settings.show]
    kept = [
        name for name in nodes.encoding.columns if name in table.named and not table[name].is_nested
    ]
    texts = texts_of(table.take(numbered.rows), dict.fromkeys([*shown, *kept]))
    return replace(nodes, texts=texts, shown=shown)


def _borrowed(path: str, node_type: str) -> Encoding:
    types = read_model(path).graph.node_types
    if node_type not in types:
        raise GraphmillError(f"`encoders_from`: {path}: {unknown('node type', node_type, types)}")
    return types[node_type].encoding
