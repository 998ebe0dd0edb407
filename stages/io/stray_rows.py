"""Rows that hold no data: a header that comes again, and a spreadsheet's totals."""

import logging
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from pyarrow import compute

from ..errors import GraphmillError
from .layout import plain
from .numbers import ABSENT, NUMBER
from .table import TEXT, UNNAMED, Column, Table, flags, matching, quoted

TOTAL = (
    r"(?:(?:grand |sub ?)?totals?|sum|average|mean|summe|gesamt\w*|totale|totaal|合计|合計)"
    r"(?: \(.*\))? ?:?"
)

log = logging.getLogger(__name__)


def without_repeated_headers(table: Table) -> Table:
    """Parts that have been joined bring a header each. One of numbers could also be a row."""
    names = ["" if name == UNNAMED else name for name in table.names]
    if not table.header or all(map(str.isdecimal, names)):
        return table
    spellings = pa.array([name.lower() for name in names], TEXT)
    suspects = np.arange(len(table))
    for column in table.content.columns:
        cells = column if len(suspects) == len(table) else column.take(suspects)
        lowered = compute.utf8_lower(compute.utf8_trim_whitespace(cells))
        suspects = suspects[flags(compute.is_in(lowered, spellings))]
        if not len(suspects):
            return table
    header = list(map(plain, names))
    repeats = []
    for position in suspects:
        row = [plain(column[position].as_py()) for column in table.content.columns]
        if row == header:
            repeats.append(position)
        elif sorted(row) == sorted(header):
            raise GraphmillError(
                f"{table.file}, row {table.rows[position]}: the header comes again, with its "
                "columns in another order. Give all parts of the table the same order."
            )
    if repeats:
        log.warning(
            "%s: the header comes again in row %d%s, which is left out.",
            table.file,
            table.rows[repeats[0]],
            f" and {len(repeats) - 1:,} more" if repeats[1:] else "",
        )
    return table.without(np.array(repeats, int))


def without_node_totals(table: Table, id_column: str, edges: Sequence[Table]) -> Table:
    """A node may be called Total. It is one if an edge names it, or its row holds other text."""
    ids = table[id_column]
    totals = []
    # A row without an id may have its title in another column.
    for position in [*np.flatnonzero(ids.matches(TOTAL)), *np.flatnonzero(ids.empty)[-1:]]:
        title = _title_of_totals(table, position)
        if title and not any(_holds(other, title) for other in edges):
            totals.append(position)
    return _without_totals(table, totals)


def without_edge_totals(table: Table, ends: Sequence[str]) -> Table:
    """A row of totals lacks an end, so it cannot be an edge."""
    if not len(table):
        return table
    last = table.take(np.array([len(table) - 1]))
    lacks_an_end = any(last[name].empty[0] for name in ends)
    is_totals = lacks_an_end and _title_of_totals(last, 0)
    return _without_totals(table, [len(table) - 1] if is_totals else [])


def _title_of_totals(table: Table, position: int) -> str | None:
    """The row's first cell, if that is a word such as Total and only numbers follow it."""
    row = [Column(table, "", column[position : position + 1]) for column in table.content.columns]
    cells = pa.concat_arrays([column.cells for column in row if not column.is_nested])
    words = cells.filter(~matching(cells, f"{ABSENT}|{NUMBER}"))
    return words[0].as_py() if len(words) == 1 and matching(words, TOTAL)[0] else None


def _holds(table: Table, value: str) -> bool:
    columns = (Column(table, "", values) for values in table.content.columns)
    return any(column.holds(value).any() for column in columns if column.values.type == TEXT)


def _without_totals(table: Table, positions: list[int]) -> Table:
    for position in positions:
        title = quoted(_title_of_totals(table, position) or "")
        log.warning(
            "%s, row %d: %s sums up other rows, and is left out.",
            table.file,
            table.rows[position],
            title,
        )
    return table.without(np.array(positions, int))
