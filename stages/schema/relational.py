"""Inferring the relational structure of linked tables: their keys and their timestamps."""

from ..errors import GraphmillError
from ..io.stray_rows import without_node_totals
from .keys import infer_foreign_key, infer_primary_key, is_key_name
from .linked_options import ResolvedOptions
from .linked_table import LinkedTable, Tables
from .linked_times import set_timestamps


def infer_keys_and_timestamps(tables: Tables, options: ResolvedOptions) -> Tables:
    """Fill in keys and timestamps, and return the tables that are connected to the label."""
    for table in tables.values():
        _set_primary_key(table, options)
    _set_foreign_keys(tables, options)
    connected = _connected_component(tables, options.label_source)
    tables = {name: table for name, table in tables.items() if name in connected}
    set_timestamps(tables, options)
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
