"""Heuristics that decide whether the first row of an edge table is a header or an edge."""

import re
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa
from pyarrow import compute

from ..errors import GraphmillError
from ..settings.tables import EdgeTable
from .delimited import TextFile
from .ids import as_integers
from .layout import Layout, is_title, split_line
from .stray_rows import without_repeated_headers
from .table import TEXT, Table, full_match, quoted
from .vocabulary import SOURCE, TARGET, is_typical_column_name, names_matching

NUMERAL = r"[+-]?\d+(\.\d*)?(e[+-]?\d+)?"


def parse_edge_file(text: TextFile, file: EdgeTable, ids: pa.Array) -> Table:
    """Parse an edge file that may lack a header. `ids` are the known node ids, if there are any."""
    wanted = [*filter(None, (file.source, file.target)), *file.attribute_columns]
    headerless = text.layout(False, _ids_in_first_line(text, ids))
    column_numbers = [str(index + 1) for index in range(len(headerless.first.cells))]
    by_number = bool(wanted) and set(wanted) <= set(column_numbers)
    if file.header is False:
        return text.table(headerless, header=False)
    end_names = _source_and_target_names(headerless)
    if file.header or (wanted and not by_number):
        return _parse_with_header(text, text.layout(True, wanted or end_names), ids)
    layout = text.layout(True, end_names)
    # An edge may have been mistaken for the header, or for a title above it.
    may_add_nodes = file.unknown_nodes == "add" or not len(ids)
    is_edge = _starts_with_edge(layout, ids, may_add_nodes)
    if is_edge or _starts_with_edge(headerless, ids, may_add_nodes):
        return text.table(headerless, header=False)
    table = _parse_with_header(text, layout, ids)
    if is_edge is None:
        # A cell that recurs in the data is an id, unless it is a usual column name.
        if by_number or (not end_names and _occurs_in_data(table, layout.first.cells[:3])):
            return text.table(headerless, header=False)
        raise GraphmillError(
            f"{file.path}, row {layout.first.start + 1}: cannot determine whether "
            f"{', '.join(map(quoted, layout.first.cells[:3]))} is a header or an edge. Set "
            "`header: true` or `header: false`, or name the columns with `source` and `target`."
        )
    if by_number and not set(wanted) <= set(table.names):
        names = [str(index + 1) for index in range(len(table.names))]
        return replace(table, content=table.content.rename_columns(names))
    return table


def _ids_in_first_line(text: TextFile, ids: pa.Array) -> list[str]:
    """Return the node ids that any delimiter yields, which identify it if ids contain another."""
    line = next((line for line in text.first_lines if line.strip()), "")
    rows = (split_line(line, delimiter, quotes=True) for delimiter in text.delimiters)
    return _known_ids([cell.strip() for row in rows for cell in row[:2]], ids)


def _parse_with_header(text: TextFile, layout: Layout, ids: pa.Array) -> Table:
    table = text.table(layout, header=True)
    # If nodes have the same names as the columns, a row that repeats the header is an edge.
    names_are_ids = len(_known_ids(layout.first.cells, ids)) >= 2
    return table if names_are_ids else without_repeated_headers(table)


def _source_and_target_names(layout: Layout) -> list[str]:
    """Search the first rows, which may begin with a title, for usual source and target names."""
    for row in [layout.first, *layout.below[:5]]:
        sources = names_matching(SOURCE, row.cells)
        targets = names_matching(TARGET, row.cells)
        # Single letters could equally be ids.
        if sources and targets and len(sources[0]) > 1:
            return [sources[0], targets[0]]
    return []


def _starts_with_edge(layout: Layout, ids: pa.Array, may_add_nodes: bool) -> bool | None:
    """Return whether the layout's first row is an edge, or None if the sample is inconclusive.

    With `may_add_nodes`, a cell that is not in `ids` can still be a source or a target.
    """
    cells = layout.first.cells
    if len(cells) < 2 or not cells[0] or is_title(layout.first):
        return False
    known = _known_ids(cells[:2], ids)
    if names_matching(SOURCE, cells) and names_matching(TARGET, cells):
        return None if len(known) == 2 else False
    if known or all(re.fullmatch(NUMERAL, cell) for cell in cells[:2]):
        return True
    same_width = [row.cells for row in layout.below if len(row.cells) == len(cells)]
    if layout.below and not same_width:
        return False
    below = [row for row in same_width if row != cells]
    columns = list(zip(*below, strict=True))
    if any(map(_is_name_above_digits, cells, columns)):
        return False
    if any(cell in row[:3] for row in below for cell in cells[:3]):
        return True
    if any(map(_shares_code_pattern, cells[:2], columns)):
        # user1,user2 is also a common header.
        return None if re.findall(r"\d+", ",".join(cells[:2])) == ["1", "2"] else True
    return None if may_add_nodes and not any(map(is_typical_column_name, cells)) else False


def _shares_code_pattern(cell: str, column: Sequence[str]) -> bool:
    """Return whether a cell and a value below it differ only in digits, as C001 and C94 do."""
    pattern, *patterns_below = (re.sub(r"\d+", "9", value) for value in (cell, *column))
    return "9" in pattern and pattern in patterns_below


def _is_name_above_digits(cell: str, column: Sequence[str]) -> bool:
    """Return whether a cell looks like a name above a column of numbers, dates or codes."""
    has_digits = any(column) and all(re.search(r"\d", value) for value in column if value)
    is_name = not re.search(r"\d\d|^\W*\d", cell)
    return has_digits and is_name and not _shares_code_pattern(cell, column)


def _known_ids(cells: list[str], ids: pa.Array) -> list[str]:
    """Return the cells that are node ids. The few cells are hashed, and not the many ids."""
    values = as_integers(pa.array(cells, TEXT))
    if full_match(values, NUMERAL).any():
        ids = as_integers(ids)
    known = set(ids.filter(compute.is_in(ids, values)).to_pylist())
    return [cell for cell, value in zip(cells, values.to_pylist(), strict=True) if value in known]


def _occurs_in_data(table: Table, cells: list[str]) -> bool:
    masks = (compute.is_in(column, pa.array(cells, TEXT)) for column in table.content.columns[:3])
    return any(compute.any(mask).as_py() for mask in masks)
