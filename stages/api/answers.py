"""Giving a predictor's table the order, the pandas index and the id types of the caller's input."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
import pyarrow as pa
from pyarrow import compute

from ..io.arrays import TEXT, contiguous
from ..io.ids import index_of
from ..io.table import Column
from ..io.typed import source_type

TEXT_TYPES = (TEXT, pa.string())


class ListedRows(NamedTuple):
    """A frame that lists rows to predict for: its ids, any node type, and any pandas index."""

    ids: Column
    type: str | None
    index: Any


def in_order_of(table: pa.Table, frames: Sequence[ListedRows]) -> tuple[pa.Table, Any]:
    """Put rows in the order of the frames that list them, and any others last.

    Returns the table and its pandas index. The other rows get labels that no frame has, so that
    assigning a column back to a frame is still right.
    """
    ids = contiguous(table["id"])
    order, indexes = [], []
    for frame in frames:
        if frame.type and "type" in table.column_names:
            of_type = np.flatnonzero(compute.equal(table["type"], frame.type))
            rows = np.append(of_type, -1)[index_of(frame.ids.cells, ids.take(of_type))]
        else:
            rows = index_of(frame.ids.cells, ids)
        if (is_found := rows >= 0).any():
            order.append(rows[is_found])
            is_whole = frame.index is None or is_found.all()
            indexes.append(frame.index if is_whole else frame.index[is_found])
    if not order:
        return table, None
    is_other = np.ones(len(table), bool)
    is_other[np.concatenate(order)] = False
    rows = np.concatenate([*order, np.flatnonzero(is_other)])
    table = table if np.array_equal(rows, np.arange(len(table))) else table.take(rows)
    if any(index is None for index in indexes):
        return table, None
    index = indexes[0].append(indexes[1:]) if indexes[1:] else indexes[0]
    if n_others := np.count_nonzero(is_other):
        index = index.to_flat_index()
        start = index.max() + 1 if index.dtype.kind in "iu" else None
        labels = [None] * n_others if start is None else range(start, start + n_others)
        index = index.append(index[:0].reindex(labels)[0])
    return table, index


def with_callers_ids(
    table: pa.Table, names: Iterable[str], given: Sequence[Column], types: Mapping[str, pa.DataType]
) -> pa.Table:
    """Convert the named id columns to the type of the `given` column that shares the most ids.

    Other columns, and those that share none, get their type in `types`.
    """
    types = dict(types)
    for name in (name for name in names if name in table.column_names):
        cells = contiguous(table[name])
        most_shared = 0 if len(cells) else -1
        for column in given:
            rows = index_of(cells, column.cells)
            if (n_shared := int(np.count_nonzero(rows >= 0))) > most_shared:
                most_shared, types[name] = n_shared, source_type(column)
            if most_shared == len(cells) > 0:
                # The caller's own values may be spelled unlike the stored ids, as 12 and 12.0 are.
                if types[name] == column.values.type:
                    values = column.values.take(rows)
                    table = table.set_column(table.column_names.index(name), name, values)
                break
    return with_types(table, types)


def with_types(table: pa.Table, types: Mapping[str, pa.DataType]) -> pa.Table:
    """Cast text columns to the caller's own types, wherever every value can be cast."""
    for index, field in enumerate(table.schema):
        if field.type in TEXT_TYPES and types.get(field.name, field.type) != field.type:
            with suppress(pa.ArrowException, ValueError):
                table = table.set_column(index, field.name, _cast(table[index], types[field.name]))
    return table


def _cast(cells: pa.ChunkedArray, dtype: pa.DataType) -> pa.Array | pa.ChunkedArray:
    if dtype == pa.uuid():
        return pa.array([cell and UUID(cell).bytes for cell in cells.to_pylist()], dtype)
    values = cells.cast(dtype)
    if pa.types.is_integer(dtype) and not values.cast(cells.type).equals(cells):
        raise ValueError("An id such as 007 is not the integer 7.")
    return values
