"""Turning a method's table into JSON rows, in the request's order and with its own ids."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import compute

from ...io.arrays import TEXT
from ...io.ids import index_of
from .endpoints import ID_LISTS, Call
from .layout import Layout
from .rows import Rows


class SentIds(NamedTuple):
    """Ids of a request: their type if it is known, their text, and their JSON values.

    A compound key has no `values`.
    """

    type: str | None
    cells: pa.Array
    values: list[Any] | None


def answer_rows(table: pa.Table, call: Call, layout: Layout) -> list[dict[str, Any]]:
    rows = table.to_pylist()
    for sent in call.tables:
        if call.is_row_wise and sent.layout.echoes and len(sent.table) == len(rows):
            for name, key in sent.layout.echoes.items():
                for row, value in zip(rows, _values(sent, key) or [], strict=False):
                    row[name] = value
            return rows
    if "id" not in table.column_names:
        return rows
    ids = compute.utf8_trim_whitespace(table["id"].combine_chunks().cast(TEXT)).fill_null("")
    types = np.array([row.get("type", layout.id_types.get("id")) for row in rows], object)
    positions = np.full(len(rows), np.inf)
    offset = 0
    for sent_ids in _sent_ids(call, layout):
        pending = np.isinf(positions)
        if sent_ids.type is not None:
            pending &= np.isin(types, np.array([sent_ids.type, None]))
        if pending.any():
            indices = index_of(ids, sent_ids.cells)
            matched = np.flatnonzero(pending & (indices >= 0))
            positions[matched] = offset + indices[matched]
            if sent_ids.values:
                for number in matched.tolist():
                    rows[number]["id"] = sent_ids.values[indices[number]]
        if np.isfinite(positions).all():
            break
        offset += len(sent_ids.cells)
    return [rows[row] for row in positions.argsort(kind="stable")]


def _sent_ids(call: Call, layout: Layout) -> Iterator[SentIds]:
    """Yield the lists of ids, then the tables' primary keys, and then their foreign keys."""
    for name in ID_LISTS:
        if values := call.arguments.get(name):
            cells = pa.array([str(value).strip() for value in values], TEXT)
            yield SentIds(layout.id_types.get(name), cells, values)
    keys = [(sent, sent.layout.key, sent.layout.type) for sent in call.tables]
    keys += [(sent, *pair) for sent in call.tables for pair in sent.layout.references.items()]
    for sent, key, id_type in keys:
        if key and not sent.table.missing_columns([key]):
            yield SentIds(id_type, sent.table[key].cells, _values(sent, key))


def _values(sent: Rows, key: str) -> list[Any] | None:
    return None if sent.table.missing_columns([key]) else sent.values.get(sent.table.find(key))
