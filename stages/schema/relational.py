"""Inferring the relational structure of linked tables: their keys and their timestamps."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from ..data.keys import is_null_key
from ..errors import GraphmillError
from ..io.ids import lookup
from ..io.sources import DiscoveredTable
from ..io.stray_rows import without_node_totals
from ..io.table import Table
from ..io.times import read_times
from .keys import infer_foreign_key, infer_primary_key, is_key_name
from .linked_options import ResolvedOptions
from .timestamps import date_columns, infer_timestamp


@dataclass
class LinkedTable:
    """A table whose structure is being inferred.

    key:        its primary key
    links:      the table that each foreign key refers to
    time:       its timestamp column, or {"from": the foreign key that it inherits through}
    inherited:  (n,) the timestamps that it inherits, if it does
    dates:      its other date columns
    """

    name: str
    file: DiscoveredTable
    table: Table
    key: str | None = None
    links: dict[str, str] = field(default_factory=dict)
    time: str | dict[str, str] | None = None
    inherited: np.ndarray | None = None
    dates: list[str] = field(default_factory=list)

    @property
    def timestamps(self) -> np.ndarray | None:
        """(n,) the rows' timestamps in ticks. Most tables never need them parsed here."""
        has_column = isinstance(self.time, str)
        return read_times(self.table[str(self.time)])[0] if has_column else self.inherited


Tables = Mapping[str, LinkedTable]


def infer_keys_and_timestamps(tables: Tables, options: ResolvedOptions) -> Tables:
    """Fill in keys and timestamps, and return the tables that are connected to the label."""
    for table in tables.values():
        _set_primary_key(table, options)
    _set_foreign_keys(tables, options)
    connected = _connected_component(tables, options.label_source)
    tables = {name: table for name, table in tables.items() if name in connected}
    for table in tables.values():
        _set_timestamp(table, options)
    # Each round passes timestamps along one more foreign key.
    for _ in tables:
        before = [(table.time, table.inherited is None) for table in tables.values()]
        for table in tables.values():
            _inherit_timestamp(table, tables, options)
        if before == [(table.time, table.inherited is None) for table in tables.values()]:
            break
    for table in tables.values():
        # An event table may later get a second row for a customer, so that id is no primary key.
        is_log = table.key in table.links and isinstance(table.time, str)
        if is_log and not _has_certain_key(table, tables, options):
            table.key = None
    return tables


def is_referenced(table: LinkedTable, tables: Tables) -> bool:
    return any(table.name in other.links.values() for other in tables.values())


def _set_primary_key(table: LinkedTable, options: ResolvedOptions) -> None:
    if table.name in options.ids:
        table.key = options.ids[table.name]
    elif not table.file.declared.has_compound_key:
        table.key = table.file.declared.key or infer_primary_key(table.name, table.table)
    if table.key:
        table.table = without_node_totals(table.table, table.key, [])


def _set_foreign_keys(tables: Tables, options: ResolvedOptions) -> None:
    contents = {name: table.table for name, table in tables.items()}
    keys = {name: table.key for name, table in tables.items() if table.key}
    for name, table in tables.items():
        declared = {
            key: parent for key, parent in table.file.declared.links.items() if parent in keys
        }
        for column in table.table.named:
            if (name, column) in options.links:
                parent = options.links[name, column]
            elif (name, column) in (*options.leave_out, *options.outcomes, options.label):
                parent = None
            else:
                parent = declared.get(column)
                parent = parent or infer_foreign_key(name, table.table[column], contents, keys)
            if parent:
                table.links[column] = parent
    for table in tables.values():
        # A first column that merely happens to be unique may be a date or an amount.
        if table.key and not (_has_certain_key(table, tables, options) or is_key_name(table.key)):
            table.key = None


def _has_certain_key(table: LinkedTable, tables: Tables, options: ResolvedOptions) -> bool:
    return (
        is_referenced(table, tables) or table.name in options.ids or bool(table.file.declared.key)
    )


def _connected_component(tables: Tables, label_source: str) -> set[str]:
    pairs = [{name, parent} for name, table in tables.items() for parent in table.links.values()]
    connected = {label_source}
    for _ in pairs:
        connected = connected.union(*(pair for pair in pairs if pair & connected))
    if not any(pair & connected for pair in pairs):
        raise GraphmillError(
            f"No key joins {label_source} to any table. Name one, as in `link: "
            f"{label_source}.COLUMN=TABLE`. "
            f"Its columns: {', '.join(tables[label_source].table.named)}."
        )
    return connected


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
