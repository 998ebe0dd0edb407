"""Inferring the timestamps of linked tables: their own, or inherited through a foreign key."""

from collections.abc import Iterator

import numpy as np

from ..data.keys import is_null_key
from ..io.ids import lookup
from .linked_options import ResolvedOptions
from .linked_table import LinkedTable, Tables
from .timestamps import date_columns, infer_timestamp


def set_timestamps(tables: Tables, options: ResolvedOptions) -> None:
    for table in tables.values():
        _set_timestamp(table, options)
    # Each round passes timestamps along one more foreign key.
    for _ in tables:
        before = [(table.time, table.inherited is None) for table in tables.values()]
        for table in tables.values():
            _inherit_timestamp(table, tables, options)
        if before == [(table.time, table.inherited is None) for table in tables.values()]:
            break


def _set_timestamp(table: LinkedTable, options: ResolvedOptions) -> None:
    references = [*options.leave_out, *filter(None, [options.label])]
    reserved = [column for name, column in references if name == table.name]
    dates = date_columns(table.table, [*filter(None, [table.key]), *table.links, *reserved])
    if table.name in options.times:
        time = options.times[table.name]
    else:
        time = infer_timestamp(table.name, table.table, dates, bool(table.links))
    if time in table.links:
        table.time = {"from": time}
    elif time:
        table.time = time
    table.dates = [date for date in dates if date != time]


def _inherit_timestamp(table: LinkedTable, tables: Tables, options: ResolvedOptions) -> None:
    """A row is no older than the rows that it refers to, so its table follows the latest parent."""
    if isinstance(table.time, str):
        return
    inherited = dict(_parent_timestamps(table, tables))
    if table.name not in options.times and inherited:
        table.time = {"from": max(inherited, key=lambda column: inherited[column].mean())}
    if table.time and (table.name in options.times or inherited):
        table.inherited = inherited.get(table.time["from"])


def _parent_timestamps(table: LinkedTable, tables: Tables) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each foreign key without nulls whose parent has timestamps, with those of its rows."""
    for column, name in table.links.items():
        parent = tables.get(name)
        if not (parent and parent.key) or parent.timestamps is None:
            continue
        keys = table.table[column]
        if not (_inherits_from(parent, table, tables) or is_null_key(keys.distinct).any()):
            rows = lookup(keys, parent.table[parent.key].cells)
            yield column, np.where(rows < 0, parent.timestamps.max(), parent.timestamps[rows])


def _inherits_from(table: LinkedTable, ancestor: LinkedTable, tables: Tables) -> bool:
    while table is not ancestor and isinstance(table.time, dict):
        table = tables[table.links[table.time["from"]]]
    return table is ancestor
