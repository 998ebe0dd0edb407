"""Joining edge tables to node tables by their ids."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import compute

from graphmill.errors import GraphmillError
from graphmill.graph.build import build_adjacency
from graphmill.graph.heterogeneous import Edges
from graphmill.graph.record import Adjacency
from graphmill.settings.tables import EdgeTable
from graphmill.tables.edge_columns import EdgeRows, edge_rows, filled
from graphmill.tables.table import TEXT, Column, Table, quoted

EXAMPLES = 5
NO_IDS = pa.array([], TEXT)


class Numbered(NamedTuple):
    """A type's n nodes in the order of their ids, so that no table's order matters.

    `rows` (n,) has each node's position among the rows of the node tables, or −1 for one added.
    """

    ids: pa.LargeStringArray
    rows: np.ndarray


class Linked(NamedTuple):
    """An ordinary graph. The first two fields are those of `Numbered`."""

    ids: pa.LargeStringArray
    rows: np.ndarray
    edges: Adjacency
    cleaned: dict[str, int]


class EdgeSource(NamedTuple):
    """Several tables count as one. `features` has a row for each of their rows."""

    settings: EdgeTable
    tables: Sequence[Table]
    features: np.ndarray | None = None


def link(id_columns: Sequence[Column], source: EdgeSource) -> Linked:
    nodes, (e,), cleaned = link_types({source.settings.source_type: id_columns}, [source])
    ids, rows = nodes[source.settings.source_type]
    given = (e.sources, e.destinations, e.weights, e.directed)
    edges, merged = build_adjacency(len(ids), *given, features=e.features)
    return Linked(ids, rows, edges, merged | cleaned)


def link_types(
    id_columns: Mapping[str, Sequence[Column]],
    relations: Sequence[EdgeSource],
) -> tuple[dict[str, Numbered], list[Edges], dict[str, int]]:
    """The nodes by type, each relation's edges, and the counts of what was added or dropped."""
    listed = {name: _distinct_ids(columns) for name, columns in id_columns.items()}
    unlisted: dict[str, list[pa.Array]] = {name: [] for name in listed}
    read, places = [], []
    for settings, tables, _ in relations:
        types = (settings.source_type, settings.target_type)
        # Between two types, the ids could not tell which end is which.
        hints = listed.get(types[0], NO_IDS) if types[0] == types[1] else NO_IDS
        read.append(rows := edge_rows(tables, settings, hints))
        places.append(
            [_places(side, listed.get(t, NO_IDS)) for side, t in zip(rows.ends, types, strict=True)]
        )
        if settings.unknown_nodes == "refuse":
            _refuse_unknown(rows, places[-1], [id_columns.get(t) for t in types])
        for side, found, name in zip(rows.ends, places[-1], types, strict=True):
            if name not in listed and not len(found):
                raise GraphmillError(f"{tables[0].file} has no rows, and so there is no {name}.")
            if name not in listed or settings.unknown_nodes == "add":
                unlisted.setdefault(name, []).append(_cells(side).filter(found < 0).unique())

    nodes, numbers, every, cleaned = {}, {}, {}, Counter[str]()
    for name, parts in unlisted.items():
        own, added = listed.get(name, NO_IDS), pa.concat_arrays([NO_IDS, *parts]).unique()
        every[name] = pa.concat_arrays([own, added])
        nodes[name], numbers[name] = in_order(every[name], len(own))
        cleaned["added_nodes"] += len(added) * (name in listed)

    edges = []
    for (settings, _, features), rows, both in zip(relations, read, places, strict=True):
        types = (settings.source_type, settings.target_type)
        for end, name in enumerate(types):
            if len(every[name]) > len(listed.get(name, NO_IDS)):
                both[end] = _places(rows.ends[end], every[name])
        known = (both[0] >= 0) & (both[1] >= 0)
        cleaned["dropped_edges"] += int((~known).sum())
        ends = [numbers[name][own[known]] for name, own in zip(types, both, strict=True)]
        weights, times, labels, features = (
            c if c is None else c[known] for c in (rows.weights, rows.times, rows.labels, features)
        )
        values = (weights, settings.directed, times, labels, rows.classes)
        edges.append(Edges(types[0], types[1], ends[0], ends[1], *values, features=features))
    return nodes, edges, dict(+cleaned)


def in_order(ids: pa.Array, listed: int) -> tuple[Numbered, np.ndarray]:
    """Also each id's number. Short comes before long, which puts whole numbers in their order."""
    keys = pa.table({"length": compute.binary_length(ids), "id": ids})
    order = compute.sort_indices(keys, [("length", "ascending"), ("id", "ascending")]).to_numpy()
    number = np.empty(len(ids), np.int32)
    number[order] = np.arange(len(ids))
    return Numbered(ids.take(order), np.where(order < listed, order.astype(np.int64), -1)), number


def _cells(columns: Sequence[Column]) -> pa.ChunkedArray:
    return pa.chunked_array([column.cells for column in columns])


def _places(columns: Sequence[Column], ids: pa.Array) -> np.ndarray:
    return compute.index_in(_cells(columns), ids).fill_null(-1).to_numpy()


def _distinct_ids(columns: Sequence[Column]) -> pa.Array:
    ids, start = pa.concat_arrays([filled(column).cells for column in columns]), 0
    if not len(ids):
        raise GraphmillError(f"{columns[0].table.file} has no rows below its header.")
    firsts = compute.index_in(ids, ids).to_numpy()
    for column in columns:
        own = np.arange(start, start := start + len(column.cells))
        if (repeated := firsts[own] != own).any():
            earlier = firsts[own[repeated][0]] - own[0]
            place = f"row {column.table.rows[earlier]}" if earlier >= 0 else "an earlier table"
            column.refuse(repeated, f"is also the id in {place}. Give each node one row.")
    return ids


def _refuse_unknown(
    rows: EdgeRows, places: list[np.ndarray], ids: list[Sequence[Column] | None]
) -> None:
    """`ids` has the id columns of each end's type, or None where only the edges name its nodes."""
    lacking = [(found < 0) & bool(columns) for found, columns in zip(places, ids, strict=True)]
    if not (edges := int((faulty := lacking[0] | lacking[1]).sum())):
        return
    strangers = [
        _cells(side).filter(own).unique() for side, own in zip(rows.ends, lacking, strict=True)
    ]
    unknown = pa.concat_arrays(strangers).unique()
    examples = ", ".join(map(quoted, unknown[:EXAMPLES].to_pylist()))
    row = faulty.argmax()
    end = int(not lacking[0][row])
    title = next(iter(ids[end] or [])).title
    for column in rows.ends[end]:
        column.forbid(
            np.arange(len(column.cells)) == row,
            f"is not an id in {title}. In all, {len(unknown):,} unknown "
            f"id{'s' * (len(unknown) > 1)} in {edges:,} edge{'s' * (edges > 1)}: {examples}"
            f"{', …' * (len(unknown) > EXAMPLES)}. Supply those nodes, or set `unknown_nodes` "
            "(--unknown-nodes) to add or drop.",
        )
        row -= len(column.cells)
