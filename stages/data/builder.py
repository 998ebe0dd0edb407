"""From new tables to a graph, with a trained model's encoders, alone or joined to its own graph."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from pyarrow import compute
from scipy import sparse

from ..errors import GraphmillError
from ..graph.build import Edges, build_nodes
from ..graph.events import Events, concatenated
from ..graph.heterogeneous import build_heterogeneous
from ..graph.overlap import without_repeated
from ..graph.pairs import among, pair_keys
from ..graph.record import Encoding, FeatureMatrix, Graph, Nodes
from ..io.ids import NO_IDS, distinct, places
from ..io.table import TEXT, Table, blank_table
from .assembly import read_events
from .collection import as_collection, within_graphs
from .dataset import EdgeSource, NodeSource
from .features import encode, stacked
from .foreign_keys import link_name, link_sources, with_ids
from .links import Linked, Numbered, link
from .reuse import lacking_columns

# Features that differ by no more than this are the same.
ROUNDING = 1e-5


@dataclass
class Overlap:
    """How new tables relate to the training graph.

    listed:         rows of the node tables
    known:          those whose id the graph has
    changed:        those of the known whose features differ from the graph's
    edges:          rows of the edge tables
    repeated:       those that equal one of the graph's rows
    between_known:  those whose two ends the graph has
    unheard_of:     those of the latter that join a pair which the graph does not join
    """

    listed: int = 0
    known: int = 0
    changed: int = 0
    edges: int = 0
    repeated: int = 0
    between_known: int = 0
    unheard_of: int = 0


@dataclass(frozen=True)
class NewGraph:
    """A graph from new tables. Each mask has a value for each of its n nodes.

    listed:   the node tables have a row for it
    named:    an edge table names it
    isolated: neither the tables nor the training graph have it, and it was only asked about
    known:    it is a node of the training graph, to which the tables are joined
    """

    graph: Graph
    overlap: Overlap
    listed: np.ndarray
    named: np.ndarray
    isolated: np.ndarray
    known: np.ndarray


def assemble_like(
    trained: Graph,
    nodes: Sequence[NodeSource],
    edges: Sequence[EdgeSource],
    join: bool | None,
    asked: Mapping[str, pa.Array],
) -> NewGraph:
    """Several tables may be of one type. `asked` has, by type, further ids that must be nodes.

    Under `join`, a listed node that the training graph has takes its features from the table and
    keeps its edges. With None, the tables are joined unless they share no id with that graph.
    """
    nodes = list(map(with_ids, nodes))
    nodes, edges = within_graphs(nodes, [*edges, *link_sources(nodes)])
    sources = {name: [s for s in nodes if s.settings.type == name] for name in trained.node_types}
    id_columns = {
        name: [table[file.id] for file, table, _ in tables]
        for name, tables in sources.items()
        if tables
    }
    known = {name: NO_IDS if join is False else old.ids for name, old in trained.node_types.items()}
    without_table = {
        name
        for name, old in trained.node_types.items()
        if old.encoding.stand_in and not old.encoding.settings and not sources[name]
    }
    linked = link(id_columns, edges, known, without_table)

    if join is None:
        join = not trained.homogeneous or _shares_ids(trained, edges, linked, asked)
        linked = linked if join else link(id_columns, edges, {}, without_table)

    overlap = Overlap()
    node_types = {}
    masks = []
    for name, old in trained.node_types.items():
        existing = linked.nodes[name]
        numbered = _extended(existing, asked.get(name, NO_IDS))
        node_types[name] = _nodes(old, sources[name], numbered, join, overlap)
        if not len(numbered.ids):
            raise GraphmillError(f"The tables name no {name}, and the model needs every type.")
        numbers = np.arange(len(numbered.ids))
        named = _named(name, len(numbers), edges, linked)
        isolated = numbers >= len(existing.ids)
        masks.append([numbered.rows >= 0, named, isolated, numbers < (len(old) if join else 0)])
    relations = {
        name: _relation(trained, name, edges, linked, join, overlap)
        for name, relation in trained.relations.items()
        if not relation.future
    }
    stand_ins = {name: old.encoding.stand_in or "" for name, old in trained.node_types.items()}
    graph = as_collection(build_heterogeneous(node_types, relations, stand_ins), nodes, linked)
    graph = replace(graph, cleaned=linked.cleaned)
    return NewGraph(graph, overlap, *np.hstack(masks))


def _shares_ids(
    trained: Graph, edges: Sequence[EdgeSource], linked: Linked, asked: Mapping[str, pa.Array]
) -> bool:
    """Whether anything names a node of a homogeneous training graph."""
    ((name, old),) = trained.node_types.items()
    numbered = linked.nodes[name]
    mentioned = (numbered.rows >= 0) | _named(name, len(numbered.ids), edges, linked)
    asked_about = places(asked.get(name, NO_IDS), old.ids) >= 0
    return bool(mentioned[: len(old)].any() or asked_about.any())


def _extended(numbered: Numbered, asked: pa.Array) -> Numbered:
    further = distinct(asked.filter(places(asked, numbered.ids) < 0))
    rows = np.r_[numbered.rows, np.full(len(further), -1)]
    return Numbered(pa.concat_arrays([numbered.ids, further]), rows)


def _named(node_type: str, count: int, edges: Sequence[EdgeSource], linked: Linked) -> np.ndarray:
    named = np.zeros(count, bool)
    for (settings, _), ends in zip(edges, linked.ends, strict=True):
        if settings.source_type == node_type:
            named[ends.sources[ends.known]] = True
        if settings.target_type == node_type:
            named[ends.destinations[ends.known]] = True
    return named


def _nodes(
    old: Nodes, sources: list[NodeSource], numbered: Numbered, join: bool, overlap: Overlap
) -> Nodes:
    """A node that neither a table nor the training graph has gets a row of empty cells."""
    kept = len(old) if join else 0
    again = np.flatnonzero(numbered.rows[:kept] >= 0)
    overlap.listed += int((numbered.rows >= 0).sum())
    overlap.known += len(again)
    if old.encoding.stand_in:
        # Nothing shows that nodes described by their degrees alone are the same nodes.
        overlap.changed += len(again) if old.encoding.stand_in == "structure" else 0
        features = np.empty((len(numbered.ids), 0))
    else:
        parts = [old.features] if join else []
        parts += [_encoded(table, matrix, old.encoding) for _, table, matrix in sources]
        no_matrix = np.zeros((1, old.encoding.matrix), np.float32)
        parts.append(_encoded(blank_table(list(old.encoding.columns)), no_matrix, old.encoding))
        positions = np.arange(len(numbered.ids))
        unlisted = np.where(positions < kept, positions, -1)
        features = stacked(parts, axis=0)[
            np.where(numbered.rows < 0, unlisted, kept + numbered.rows)
        ]
        if len(again):
            difference = sparse.csr_array(features[again]) - sparse.csr_array(old.features[again])
            overlap.changed += len(np.unique((abs(difference) > ROUNDING).nonzero()[0]))
    nodes = replace(build_nodes(features, ids=numbered.ids), encoding=old.encoding, shown=old.shown)
    return (
        replace(nodes, texts=_texts(old.texts, sources, numbered)) if join and old.texts else nodes
    )


def _texts(old: pa.Table, sources: list[NodeSource], numbered: Numbered) -> pa.Table:
    """A listed node has those of its row, in the columns that its table has."""
    columns = {}
    for name in old.column_names:
        new = [
            pa.nulls(len(table), TEXT) if lacking_columns(table, [name]) else table[name].cells
            for _, table, _ in sources
        ]
        listed = pa.concat_arrays([NO_IDS, *new]).take(
            pa.array(numbered.rows, mask=numbered.rows < 0)
        )
        positions = np.arange(len(numbered.ids))
        stored = old[name].cast(TEXT).take(pa.array(positions, mask=positions >= len(old)))
        columns[name] = compute.coalesce(listed, stored)
    return pa.table(columns)


def _encoded(table: Table, matrix: FeatureMatrix | None, encoding: Encoding) -> FeatureMatrix:
    blocks = list(encode(table, encoding.columns).values())
    return stacked(blocks if matrix is None else [*blocks, matrix], axis=1)


def _relation(
    trained: Graph,
    name: str,
    edges: Sequence[EdgeSource],
    linked: Linked,
    join: bool,
    overlap: Overlap,
) -> Edges:
    relation = trained.relations[name]
    old = _within_types(trained, name)
    parts = [
        read_events(source, ends, relation.encoding if source.settings.features else Encoding())
        for source, ends in zip(edges, linked.ends, strict=True)
        if source.settings.name == name
    ]
    events = concatenated(parts) if parts else old.take(np.arange(0))
    overlap.edges += len(events)
    if join:
        symmetric = relation.symmetric
        sizes = [len(trained.node_types[end]) for end in (relation.source, relation.destination)]
        inside = events.pairs()[(events.pairs() < sizes).all(axis=1)]
        joined_pairs = np.sort(pair_keys(old.pairs(), not symmetric))
        overlap.between_known += len(inside)
        overlap.unheard_of += int((~among(pair_keys(inside, not symmetric), joined_pairs)).sum())
        others = without_repeated(old, events, symmetric)
        overlap.repeated += len(old) - len(others)
        links = trained.node_types[relation.source].encoding.settings.get("links", {})
        if name in (link_name(relation.source, column) for column in links):
            # A row that is listed again has the keys that it has now.
            others = others.take(linked.nodes[relation.source].rows[others.sources] < 0)
        events = concatenated([others, events])
    return Edges(relation.source, relation.destination, events, relation.directed, relation.repeats)


def _within_types(graph: Graph, name: str) -> Events:
    """A relation's rows from the earliest on, with their nodes numbered within each type."""
    relation = graph.relations[name]
    events = graph.events(name)
    if events.times is not None:
        events = events.take(events.times.argsort(kind="stable"))
    return replace(
        events,
        sources=events.sources - graph.span(relation.source).start,
        destinations=events.destinations - graph.span(relation.destination).start,
    )
