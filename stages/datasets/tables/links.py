"""Joining edge tables to node tables by their ids."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import compute

from graphmill.datasets.tables.ends import edge_ends
from graphmill.datasets.tables.numbers import numbers
from graphmill.datasets.tables.table import Column, Table, quoted
from graphmill.errors import GraphmillError
from graphmill.graph.build import build_relation
from graphmill.graph.record import Relation
from graphmill.study.tables import EdgeTable

EXAMPLES = 5

log = logging.getLogger(__name__)


class Linked(NamedTuple):
    """A graph whose n nodes are in the order of their ids, so that no table's order matters.

    `rows` (n,) has each node's position among the rows of the node tables, or −1 for one added.
    """

    ids: pa.LargeStringArray
    rows: np.ndarray
    edges: Relation
    cleaned: dict[str, int]


def link(id_columns: Sequence[Column], tables: Sequence[Table], settings: EdgeTable) -> Linked:
    listed = _distinct_ids(id_columns)
    ends, weights = [], []
    for table in tables:
        named = (settings.source, settings.target) if settings.source else edge_ends(table, listed)
        ends.append([_filled(table[str(name)]) for name in named])
        if ends[-1][0].name == ends[-1][1].name:
            raise GraphmillError(f"{ends[-1][0].title} cannot be both the source and the target.")
        weights += [_weights(table[settings.weight])] if settings.weight else []
    ids, cleaned = listed, {}
    places = [[_places(column, ids) for column in pair] for pair in ends]
    strangers = [
        c.cells.filter(p < 0)
        for pair in zip(ends, places, strict=True)
        for c, p in zip(*pair, strict=True)
    ]
    if len(unknown := pa.concat_arrays(strangers).unique()):
        if settings.unknown_nodes == "refuse":
            _refuse_unknown(ends, places, unknown, id_columns[0])
        if settings.unknown_nodes == "add":
            ids, cleaned = pa.concat_arrays([listed, unknown]), {"added_nodes": len(unknown)}
            places = [[_places(column, ids) for column in pair] for pair in ends]
    del ends
    sources, targets = (np.concatenate(side) for side in zip(*places, strict=True))
    strengths = np.concatenate(weights) if weights else None
    if not (known := (sources >= 0) & (targets >= 0)).all():
        sources, targets, cleaned = (
            sources[known],
            targets[known],
            {"dropped_edges": int((~known).sum())},
        )
        strengths = None if strengths is None else strengths[known]

    # Short before long, which puts whole numbers in their own order.
    keys = pa.table({"length": compute.binary_length(ids), "id": ids})
    order = compute.sort_indices(keys, [("length", "ascending"), ("id", "ascending")]).to_numpy()
    number = np.empty(len(ids), np.int32)
    number[order] = np.arange(len(ids))
    edges, merged = build_relation(
        len(ids), number[sources], number[targets], strengths, settings.directed
    )
    rows = np.where(order < len(listed), order.astype(np.int64), -1)
    return Linked(ids.take(order), rows, edges, merged | cleaned)


def _places(column: Column, ids: pa.Array) -> np.ndarray:
    return compute.index_in(column.cells, ids).fill_null(-1).to_numpy()


def _filled(column: Column) -> Column:
    column.forbid(column.empty, "is empty, and must hold an id. Fill it in, or remove the row.")
    return column


def _distinct_ids(columns: Sequence[Column]) -> pa.Array:
    ids, start = pa.concat_arrays([_filled(column).cells for column in columns]), 0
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


def _weights(column: Column) -> np.ndarray:
    weights = numbers(column, "Correct it.")
    column.forbid(np.isnan(weights), "holds no weight. Fill it in, or remove the row.")
    column.forbid(weights < 0, "is negative, and weights must be 0 or more. Correct it.")
    return weights


def _refuse_unknown(
    ends: list[list[Column]], places: list[list[np.ndarray]], unknown: pa.Array, ids: Column
) -> None:
    edges = sum(int(((source < 0) | (target < 0)).sum()) for source, target in places)
    examples = ", ".join(map(quoted, unknown[:EXAMPLES].to_pylist()))
    for pair, found in zip(ends, places, strict=True):
        faulty = (found[0] < 0) | (found[1] < 0)
        if faulty.any():
            first = np.arange(len(faulty)) == faulty.argmax()
            pair[int(found[0][first][0] >= 0)].refuse(
                first,
                f"is not an id in {ids.title}. In all, {len(unknown):,} unknown "
                f"id{'s' * (len(unknown) > 1)} in {edges:,} edge{'s' * (edges > 1)}: {examples}"
                f"{', …' * (len(unknown) > EXAMPLES)}. Supply those nodes, or set `unknown_nodes` "
                "(--unknown-nodes) to add or drop.",
            )
