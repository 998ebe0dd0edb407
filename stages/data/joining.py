"""Joining new rows to a static training graph, and measuring how much the two overlap."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from ..graph.pairs import isin_sorted, pair_keys
from ..graph.record import Events, Graph, Nodes, concatenate_events
from .numbering import NodeIndex, Numbering
from .tables import foreign_key_relation

# Features that differ by no more than this are equal.
TOLERANCE = 1e-5


@dataclass
class Overlap:
    """Counts of how new tables relate to the training graph.

    listed:        rows of the node tables
    known:         listed nodes whose id the graph has
    changed:       known nodes whose features differ from the graph's
    edges:         rows of the edge tables
    repeated:      edge rows that equal a row of the graph
    between_known: edge rows whose two endpoints the graph has
    new_pairs:     edge rows between known nodes that the graph does not connect
    """

    listed: int = 0
    known: int = 0
    changed: int = 0
    edges: int = 0
    repeated: int = 0
    between_known: int = 0
    new_pairs: int = 0

    @property
    def suggests_another_graph(self) -> bool:
        """Whether most ids are known, but mostly have other features and other edges."""
        return (
            2 * self.known > self.listed
            and 2 * self.changed > self.known
            and 2 * self.new_pairs > self.between_known
        )

    def count_nodes(self, nodes: Nodes, index: NodeIndex, base: Nodes | None) -> None:
        """Add the counts of one node type."""
        self.listed += int((index.rows >= 0).sum())
        if base is None:
            return
        known = np.flatnonzero(index.rows[: len(base)] >= 0)
        self.known += len(known)
        if base.encoding.stand_in:
            # Degree statistics alone cannot show that two nodes are the same.
            self.changed += len(known) if base.encoding.stand_in == "structure" else 0
        elif len(known):
            new, old = (sparse.csr_array(side.features[known]) for side in (nodes, base))
            self.changed += len(np.unique((abs(new - old) > TOLERANCE).nonzero()[0]))


def joined_events(
    graph: Graph, name: str, new: Events, numbering: Numbering, overlap: Overlap
) -> Events:
    """Append new rows to those of a graph's relation. A row that both have counts once."""
    relation = graph.relations[name]
    old = _events_within_types(graph, name)
    ordered = not relation.symmetric
    sizes = [len(graph.node_types[end]) for end in (relation.source, relation.destination)]
    between_known = new.pairs()[(new.pairs() < sizes).all(axis=1)]
    connected = np.sort(pair_keys(old.pairs(), ordered))
    retained = _without_duplicates(old, new, relation.symmetric)
    overlap.edges += len(new)
    overlap.between_known += len(between_known)
    overlap.new_pairs += int((~isin_sorted(pair_keys(between_known, ordered), connected)).sum())
    overlap.repeated += len(old) - len(retained)
    table = graph.node_types[relation.source].encoding.table
    if table and name in (foreign_key_relation(relation.source, key) for key in table.links):
        # A row that is listed again replaces its foreign keys.
        retained = retained.take(numbering.nodes[relation.source].rows[retained.sources] < 0)
    return concatenate_events([retained, new])


def _events_within_types(graph: Graph, name: str) -> Events:
    """Return a relation's rows in order of time, with nodes numbered within their types."""
    relation = graph.relations[name]
    events = graph.events(name)
    if events.times is not None:
        events = events.take(events.times.argsort(kind="stable"))
    return replace(
        events,
        sources=events.sources - graph.span(relation.source).start,
        destinations=events.destinations - graph.span(relation.destination).start,
    )


def _without_duplicates(old: Events, new: Events, symmetric: bool) -> Events:
    """Remove one old row for each new row that equals it in all the fields that both have.

    If `symmetric`, a row also equals its reverse, but the same direction is matched first.
    """
    for ordered in (True, False) if symmetric else (True,):
        old_keys, new_keys = (pair_keys(rows.pairs(), ordered) for rows in (old, new))
        candidates = np.flatnonzero(np.isin(old_keys, new_keys))
        fields = old.columns().keys() & new.columns().keys() & {"weights", "times", "features"}
        values = []
        for rows in (old.take(candidates), new):
            pairs = rows.pairs() if ordered else np.sort(rows.pairs(), axis=1)
            values.append(np.column_stack([pairs, *(getattr(rows, f) for f in sorted(fields))]))
        old_matches, new_matches = match_rows(*values)
        old = old.take(np.delete(np.arange(len(old)), candidates[old_matches]))
        new = new.take(np.delete(np.arange(len(new)), new_matches))
    return old


def match_rows(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pair up equal rows of two matrices one to one, in order, and return their indices."""
    rows = np.concatenate([first, second], dtype=np.float64)
    groups = np.unique(rows, axis=0, return_inverse=True)[1]
    keys = []
    for part in np.split(groups, [len(first)]):
        order = part.argsort(kind="stable")
        occurrence = np.empty_like(part)
        occurrence[order] = np.arange(len(part)) - part[order].searchsorted(part[order])
        keys.append(part * len(rows) + occurrence)
    _, in_first, in_second = np.intersect1d(keys[0], keys[1], return_indices=True)
    return in_first, in_second
