"""Joining new rows to a static training graph, and measuring how much the two overlap."""

from dataclasses import dataclass, field, replace

import numpy as np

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

    The last two fields list nodes, as pairs of a type and numbers within it.

    changed_nodes:  those with other features, and those that gain or lose an edge row
    relinked_nodes: the two ends of each new row between known nodes
    """

    listed: int = 0
    known: int = 0
    changed: int = 0
    edges: int = 0
    repeated: int = 0
    between_known: int = 0
    new_pairs: int = 0
    changed_nodes: list[tuple[str, np.ndarray]] = field(default_factory=list)
    relinked_nodes: list[tuple[str, np.ndarray]] = field(default_factory=list)

    @property
    def suggests_another_graph(self) -> bool:
        """Whether most ids are known, but mostly have other features and other edges."""
        return (
            2 * self.known > self.listed
            and 2 * self.changed > self.known
            and 2 * self.new_pairs > self.between_known
        )

    def count_nodes(self, name: str, nodes: Nodes, index: NodeIndex, base: Nodes | None) -> None:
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
            difference = abs(nodes.features[known] - base.features[known])
            rows = known[np.unique((difference > TOLERANCE).nonzero()[0])]
            self.changed += len(rows)
            self.changed_nodes.append((name, rows))


def joined_events(
    graph: Graph, name: str, new: Events, numbering: Numbering, overlap: Overlap
) -> Events:
    """Append new rows to those of a graph's relation. A row that both have counts once."""
    relation = graph.relations[name]
    old = _events_within_types(graph, name)
    ordered = not relation.symmetric
    types = relation.source, relation.destination
    sizes = [len(graph.node_types[end]) for end in types]
    retained, added = old, new
    if len(between_known := new.pairs()[(new.pairs() < sizes).all(axis=1)]):
        connected = np.sort(pair_keys(old.pairs(), ordered))
        retained, added = _without_duplicates(old, new, relation.symmetric)
        overlap.between_known += len(between_known)
        overlap.new_pairs += int((~isin_sorted(pair_keys(between_known, ordered), connected)).sum())
        overlap.repeated += len(old) - len(retained)
        relinked = added.pairs()[(added.pairs() < sizes).all(axis=1)]
        overlap.relinked_nodes += zip(types, relinked.T, strict=True)
    overlap.edges += len(new)
    overlap.changed_nodes += zip(types, (added.sources, added.destinations), strict=True)
    table = graph.node_types[relation.source].encoding.table
    if table and name in (foreign_key_relation(relation.source, key) for key in table.links):
        # A row that is listed again replaces its foreign keys.
        is_kept = numbering.nodes[relation.source].rows[retained.sources] < 0
        overlap.changed_nodes.append((relation.source, retained.sources[~is_kept]))
        retained = retained.take(is_kept)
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


def _without_duplicates(old: Events, new: Events, symmetric: bool) -> tuple[Events, Events]:
    """Remove each pair of an old and a new row that are equal in all the fields that both have.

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
    return old, new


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
