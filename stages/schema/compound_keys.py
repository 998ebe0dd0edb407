"""Inferring primary and foreign keys of two columns."""

from collections.abc import Iterable, Iterator
from itertools import combinations, permutations

import numpy as np

from ..io.ids import are_ascending, match_rate
from ..io.table import Table
from ..settings.tables import KEY_JOINER
from .foreign_keys import MIN_MATCH_WITHOUT_NAME
from .keys import could_be_key, ends_in_id, entity_of, is_key_name
from .linked_options import ResolvedOptions
from .linked_table import LinkedTable, Tables
from .timestamps import date_columns

# Only this many leading key columns are combined.
MAX_COLUMNS = 4
# A key that no table refers to only identifies updated rows, and is slow to check in a large table.
MAX_UNREFERENCED_ROWS = 1_000_000


def set_compound_foreign_keys(tables: Tables, options: ResolvedOptions) -> None:
    """Link the tables that share a pair of columns, if that identifies the rows of one of them."""
    by_size = sorted(tables.values(), key=lambda table: -len(table.table))
    for parent, child in permutations(by_size, 2):
        if child.name in parent.links.values() or child.file.declared.links:
            continue
        for key in _shared_keys(parent, child, options):
            name = child.table.find(key)
            columns = [(child.name, column) for column in child.table.key_columns(key)]
            if (child.name, name) in options.links or {*columns} & {*options.reserved}:
                continue
            if match_rate(child.table[name], parent.table[key].cells) >= MIN_MATCH_WITHOUT_NAME:
                parent.key, child.links[name] = key, parent.name
                break


def _shared_keys(
    parent: LinkedTable, child: LinkedTable, options: ResolvedOptions
) -> Iterator[str]:
    if parent.key or parent.name in options.ids:
        if KEY_JOINER in (parent.key or "") and not child.table.missing_columns([str(parent.key)]):
            yield str(parent.key)
        return
    unshared = child.table.missing_columns(parent.table.named)
    keys = [name for name in _key_columns(parent) if name not in unshared]
    # A date is part of a key only in a table that describes the rows of others, as weather does.
    is_lookup = (
        keys and len(parent.table) < len(child.table) and parent.name != options.label_source
    )
    dates = date_columns(parent.table, [*unshared, *keys]) if is_lookup else []
    for key in _unique_pairs(parent.table, combinations([*keys, *dates][:MAX_COLUMNS], 2)):
        has_date = any(column in dates for column in parent.table.key_columns(key))
        if not (has_date and child.name == options.label_source and len(child.links) < 2):
            yield key


def infer_compound_key(table: LinkedTable) -> str | None:
    """Return a foreign key with a counter such as `line_no`, or a junction table's foreign keys."""
    names = _key_columns(table) if len(table.table) <= MAX_UNREFERENCED_ROWS else []
    links = [name for name in names if name in table.links]
    counters = [name for name in names if name not in links and not ends_in_id(name)]
    counters = [name for name in counters if table.table[name].holds("1").any()]
    pairs = [(link, counter) for link in links for counter in counters]
    # In a log of events, the same pair may occur again.
    pairs += [] if isinstance(table.time, str) else combinations(links, 2)
    is_junction = entity_of(table.name) >= {w for name in links for w in entity_of(name)}
    if is_junction and len(links) == 2 and pairs:  # even if one of the two is unique so far
        return next(_unique_pairs(table.table, pairs, is_minimal=False), None)
    return next(_unique_pairs(table.table, pairs), None)


def widen_primary_key(table: LinkedTable) -> str | None:
    """Extend an id that restarts within another column, as `line_no` does in each order."""
    key = str(table.key)
    column = table.table[key]
    if are_ascending(column.cells) or len(column.distinct) > 0.75 * len(table.table):
        return key
    pairs = (pair for pair in combinations(_key_columns(table), 2) if key in pair)
    return next(_unique_pairs(table.table, pairs), key)


def _key_columns(table: LinkedTable) -> list[str]:
    names = (name for name in table.table.named if name in table.links or is_key_name(name))
    return [name for name in names if could_be_key(table.table[name])][:MAX_COLUMNS]


def _unique_pairs(
    table: Table, pairs: Iterable[tuple[str, ...]], is_minimal: bool = True
) -> Iterator[str]:
    """Yield the pairs that identify the rows. In a minimal one, neither column does so alone."""
    for pair in pairs:
        first, second = (table[name].factorised for name in pair)
        if is_minimal and len(table) in (len(first.distinct), len(second.distinct)):
            continue
        codes = np.sort(first.codes.astype(np.int64) * len(second.distinct) + second.codes)
        if np.diff(codes).all() and not any(table[name].empty.any() for name in pair):
            yield KEY_JOINER.join(pair)
