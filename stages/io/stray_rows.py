"""Removal of rows that hold no data: blank rows, repeated headers and spreadsheet totals."""

import re
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
from pyarrow import compute

from ..errors import GraphmillError
from ..logs import get_logger
from .arrays import TEXT, full_match, mask_in_parallel, to_mask
from .numbers import MISSING, NUMBER
from .table import UNNAMED, Column, Table, quoted
from .vocabulary import normalise_name

TOTAL = (
    r"(?:(?:grand |sub ?)?totals?|sum|average|mean|summe|gesamt\w*|totale|totaal|合计|合計)"
    r"(?: \(.*\))? ?:?"
)

log = get_logger(__name__)


def without_blank_rows(table: Table) -> Table:
    def is_blank(cells: pa.ChunkedArray) -> pa.ChunkedArray:
        is_empty = compute.equal(compute.binary_length(cells), 0)
        return compute.or_(is_empty, compute.utf8_is_space(cells))

    return table.drop_rows(_rows_where_all(table, is_blank))


def without_repeated_headers(table: Table) -> Table:
    """Drop the headers of concatenated files, unless the names are integers and could be data."""
    names = ["" if name == UNNAMED else name for name in table.names]
    if not table.header or all(map(str.isdecimal, names)):
        return table
    lowercase_names = pa.array([name.lower() for name in names], TEXT)

    def is_name(cells: pa.ChunkedArray) -> pa.ChunkedArray:
        lowercase = compute.utf8_lower(compute.utf8_trim_whitespace(cells))
        return compute.is_in(lowercase, lowercase_names)

    header = list(map(normalise_name, names))
    repeated_rows = []
    for index in _rows_where_all(table, is_name):
        row = [normalise_name(column[index].as_py()) for column in table.content.columns]
        if row == header:
            repeated_rows.append(index)
        elif sorted(row) == sorted(header):
            raise GraphmillError(
                f"{table.file}, row {table.rows[index]}: the header is repeated, with its columns "
                "in another order. Give all parts of the table the same column order."
            )
    if repeated_rows:
        rows = f"row {table.rows[repeated_rows[0]]}"
        rows += f" and {len(repeated_rows) - 1:,} more" if repeated_rows[1:] else ""
        log.warning("%s: the header is repeated in %s, which is left out.", table.file, rows)
    return table.drop_rows(np.array(repeated_rows, int))


def without_node_totals(table: Table, id_column: str, edges: Sequence[Table]) -> Table:
    """Drop rows of totals. A node called Total is kept if it has an edge, or another text cell."""
    ids = table[id_column]
    totals = {}
    # The last row without an id may have the word Total in another column.
    for index in [*np.flatnonzero(ids.matches(TOTAL)), *np.flatnonzero(ids.empty)[-1:]]:
        caption = _totals_caption(table, index)
        if caption and not any(_contains(other, caption) for other in edges):
            totals[index] = caption
    return _drop_totals(table, totals)


def without_edge_totals(table: Table) -> Table:
    """Drop a last row of totals. It has an empty cell, and no other row has its caption."""
    last = len(table) - 1
    caption = last >= 0 and _totals_caption(table, last)
    if not caption:
        return table
    row = table.take(np.array([last]))
    has_gap = any(row[name].is_scalar and row[name].empty[0] for name in table.named)
    is_total = has_gap and not _contains(table.drop_rows(np.array([last])), caption)
    return _drop_totals(table, {last: caption} if is_total else {})


def _rows_where_all(table: Table, test: Callable[[pa.ChunkedArray], pa.ChunkedArray]) -> np.ndarray:
    """Return the indices of the rows whose cells all pass `test`. Most rows fail at column 0."""
    first, *others = table.content.columns
    indices = np.flatnonzero(mask_in_parallel(lambda cells: to_mask(test(cells)), first))
    for column in others:
        if len(indices):
            indices = indices[to_mask(test(column.take(indices)))]
    return indices


def _totals_caption(table: Table, index: int) -> str | None:
    """Return a row's only non-numeric cell, if that is a word such as Total."""
    texts = (column[index].as_py() for column in table.content.columns if column.type == TEXT)
    if not any(re.search(TOTAL, cell or "", re.IGNORECASE) for cell in texts):  # the usual case
        return None
    row = [Column(table, "", column[index : index + 1]) for column in table.content.columns]
    cells = pa.concat_arrays([column.cells for column in row if not column.is_nested])
    words = cells.filter(~full_match(cells, f"{MISSING}|{NUMBER}"))
    return words[0].as_py() if len(words) == 1 and full_match(words, TOTAL)[0] else None


def _contains(table: Table, value: str) -> bool:
    columns = (Column(table, "", values) for values in table.content.columns)
    return any(column.holds(value).any() for column in columns if column.values.type == TEXT)


def _drop_totals(table: Table, captions: dict[int, str]) -> Table:
    for index, caption in captions.items():
        row = table.locate(table.rows[index])
        log.warning("%s: %s is a summary of other rows, and is left out.", row, quoted(caption))
    return table.drop_rows(np.array(list(captions), int))
