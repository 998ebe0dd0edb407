"""Finding labelled rows that are copies of each other, so that the split keeps them together."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from ..encoders.base import FeatureMatrix
from ..graph.audit import AuditResult
from ..graph.pairs import hash_keys
from ..graph.record import Graph, Nodes, Role
from .tables import GRAPHS

# Copies matter from this fraction of any class on.
MIN_FRACTION = 0.05
# Rows that are equal more often than this are a common case, and no accident of the export.
MAX_COPIES = 10
# A text, vector or matrix row with this many non-zeros is never equal to another by chance.
MIN_NONZEROS = 4
# Copies that differ in one column are looked for in tables of up to this many cells.
MAX_CELLS = 2_000_000


def with_copies_together(graph: Graph) -> Graph:
    """Record the duplicate rows for a random split, and separate them in a predefined one."""
    tables = {GRAPHS: graph.collection.graphs} if graph.collection else dict(graph.node_types)
    originals = np.arange(sum(map(len, tables.values())), dtype=np.int32)
    for name, nodes in tables.items():
        if not nodes.is_labelled.any():
            continue
        if (
            first := _original_graphs(graph) if graph.collection else _original_rows(nodes)
        ) is None:
            continue
        start = 0 if graph.collection else graph.span(name).start
        originals[start : start + len(nodes)] = start + first
        splits = {key: _without_earlier_copies(roles, first) for key, roles in nodes.splits.items()}
        tables[name] = replace(nodes, splits=splits)
    if not (n_copies := int(np.count_nonzero(originals != np.arange(len(originals))))):
        return graph
    graph = replace(graph, originals=originals, audit=AuditResult(n_copies=n_copies))
    if graph.collection:
        return replace(graph, collection=replace(graph.collection, graphs=tables[GRAPHS]))
    return replace(graph, node_types=tables)


def _original_rows(nodes: Nodes) -> np.ndarray | None:
    """Return (n,) the first row with the same features as each, or None if copies do not matter."""
    rows = np.flatnonzero(nodes.is_labelled)
    if nodes.encoding.stand_in or not len(rows):
        return None
    width = nodes.features.shape[1]
    spans = [*nodes.encoding.spans().values(), np.arange(width - nodes.encoding.matrix, width)]
    originals = _originals(nodes, rows, row_hashes(nodes.features)[rows])
    if originals is None and len(spans) > 3 and len(spans) * len(rows) <= MAX_CELLS:
        # Copies may differ in one column, such as a serial number. That has the most values.
        features = nodes.features[rows]
        spans.sort(key=lambda span: len(np.unique(row_hashes(features[:, span]))))
        spans.pop()
        originals = _originals(nodes, rows, row_hashes(features[:, np.concatenate(spans)]))
    if originals is None:
        return None
    random = np.random.default_rng(0)
    shuffled = np.zeros(len(rows))
    for span in spans:
        x = nodes.features[rows][:, span]
        is_rich = np.asarray((x != 0).sum(axis=1)) >= MIN_NONZEROS
        hashes = np.where(is_rich, random.random(len(rows)), row_hashes(x))
        shuffled += random.random() * random.permutation(hashes)
    return _unless_by_chance(originals, shuffled)


def _original_graphs(graph: Graph) -> np.ndarray | None:
    """Return the same for a collection. Graphs without features are often equal by chance."""
    assert graph.collection
    graphs = graph.collection.graphs
    rows = np.flatnonzero(graphs.is_labelled)
    if graph.nodes.encoding.stand_in or not len(rows):
        return None
    colours = row_hashes(graph.nodes.features).view(np.uint64)
    originals = _originals(graphs, rows, graph_hashes(graph, colours)[rows])
    if originals is None:
        return None
    shuffled = graph_hashes(graph, np.random.default_rng(0).permutation(colours))
    return _unless_by_chance(originals, shuffled[rows])


def graph_hashes(graph: Graph, colours: np.ndarray) -> np.ndarray:
    """Return each graph's Weisfeiler-Lehman hash, given a uint64 colour for each node."""
    assert graph.collection
    edges = graph.edges
    bonds = np.uint64(0) if edges.features is None else row_hashes(edges.features).view(np.uint64)
    for _ in range(3):
        totals = hash_keys(colours + np.uint64(1))
        np.add.at(totals, edges.targets(), hash_keys(totals[edges.indices] + bonds))
        colours = hash_keys(totals)
    hashes = row_hashes(graph.collection.graphs.features).view(np.uint64)
    np.add.at(hashes, graph.collection.graph_index, colours)
    return hashes


def _unless_by_chance(originals: np.ndarray, shuffled_hashes: np.ndarray) -> np.ndarray | None:
    """Keep the grouping only if far fewer rows are equal once their values are shuffled."""
    n_copies = np.count_nonzero(originals != np.arange(len(originals)))
    n_by_chance = len(shuffled_hashes) - len(np.unique(shuffled_hashes))
    return originals if n_copies > 4 * n_by_chance else None


def _without_earlier_copies(roles: np.ndarray, originals: np.ndarray) -> np.ndarray:
    """Unassign the rows of a predefined split, (1, n), that have a copy in a later part."""
    latest = np.zeros(len(originals), np.int8)
    np.maximum.at(latest, originals, roles[0])
    return np.where(roles == latest[originals], roles, Role.NONE).astype(np.int8)


def row_hashes(x: FeatureMatrix) -> np.ndarray:
    """Return a random projection of each row, without BLAS, which rounds equal rows unequally."""
    weights = np.random.default_rng(0).random(x.shape[1])
    return x @ weights if sparse.issparse(x) else np.einsum("ij,j->i", x, weights)


def _originals(nodes: Nodes, rows: np.ndarray, hashes: np.ndarray) -> np.ndarray | None:
    """Group the labelled `rows` by their hashes, if equal rows are many and share their labels."""
    _, first, groups, sizes = np.unique(hashes, True, True, True)
    originals = np.arange(len(nodes), dtype=np.int32)
    originals[rows] = np.where(sizes[groups] <= MAX_COPIES, rows[first[groups]], rows)
    copies = rows[originals[rows] != rows]
    if len(copies) < MAX_COPIES:
        return None
    labels = nodes.labels.reshape(len(nodes), -1)
    agreement = (labels[copies] == labels[originals[copies]]).all(axis=1).mean()
    strata = nodes.labels if nodes.label_kind == "classification" else np.zeros(len(nodes), int)
    counts = np.bincount(strata[copies], minlength=strata.max() + 1)
    fractions = counts / np.bincount(strata[rows]).clip(min=1) * (counts >= MAX_COPIES)
    return (
        originals
        if agreement >= 0.9 and max(fractions.max(), len(copies) / len(rows)) >= MIN_FRACTION
        else None
    )
