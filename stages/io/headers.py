"""Telling whether the first row of an edge table is a header or an edge."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import pyarrow as pa
from pyarrow import compute

from ..errors import GraphmillError
from ..settings.tables import EdgeTable
from .delimited import TextFile
from .ids import places
from .layout import Layout, is_title, split_line
from .stray_rows import without_repeated_headers
from .table import TEXT, Table, quoted
from .vocabulary import SOURCE, TARGET, called, sounds_like_a_column

NUMERAL = r"[+-]?\d+(\.\d*)?(e[+-]?\d+)?"


def divide_edges(text: TextFile, file: EdgeTable, ids: pa.Array) -> Table:
    """The table of an edge file. `ids` are those of the nodes, as far as any are known."""
    named = [*filter(None, (file.source, file.target)), *file.further_columns]
    bare = text.layout(False, _ids_at_the_top(text, ids))
    positions = [str(number + 1) for number in range(len(bare.first.cells))]
    by_position = bool(named) and set(named) <= set(positions)
    if file.header is False:
        return text.table(bare, header=False)
    if file.header or (named and not by_position):
        layout = text.layout(True, named or _evident_names(bare))
        return _with_header(text, layout, ids)
    layout = text.layout(True, _evident_names(bare))
    # An edge may have been taken for the header, or for a title above it.
    may_add = file.unknown_nodes == "add" or not len(ids)
    verdicts = [_is_edge(layout, ids, may_add), _is_edge(bare, ids, may_add)]
    if any(verdicts):
        return text.table(bare, header=False)
    table = _with_header(text, layout, ids)
    if verdicts[0] is None:
        # A name that comes again below is an id, unless it may be the header's all the same.
        recurs = not _evident_names(bare) and _occurs_below(table, layout.first.cells[:3])
        if by_position or recurs:
            return text.table(bare, header=False)
        raise GraphmillError(
            f"{file.path}, row {layout.first.start + 1}: cannot tell whether "
            f"{', '.join(map(quoted, layout.first.cells[:3]))} is a header or an edge. Set "
            "`header` to true or false, or name the columns with --source and --target."
        )
    if by_position and not set(named) <= set(table.names):
        numbers = [str(number + 1) for number in range(len(table.names))]
        return replace(table, content=table.content.rename_columns(numbers))
    return table


def _ids_at_the_top(text: TextFile, ids: pa.Array) -> list[str]:
    """They tell the delimiter, where ids hold other ones."""
    line = next((line for line in text.first_lines if line.strip()), "")
    rows = (split_line(line, delimiter, quotes=True) for delimiter in text.delimiters)
    cells = [cell.strip() for row in rows for cell in row[:2]]
    return list(compress(cells, _known(cells, ids)))


def _with_header(text: TextFile, layout: Layout, ids: pa.Array) -> Table:
    table = text.table(layout, header=True)
    # Nodes may have the columns' names, and then a row of these is an edge.
    return table if sum(_known(layout.first.cells, ids)) >= 2 else without_repeated_headers(table)


def _evident_names(bare: Layout) -> list[str]:
    """Those of a source and a target, in one of the first rows. A title may come before them."""
    for row in [bare.first, *bare.below[:5]]:
        sources = called(SOURCE, row.cells)
        targets = called(TARGET, row.cells)
        # Single letters may as well be ids.
        if sources and targets and len(sources[0]) > 1:
            return [sources[0], targets[0]]
    return []


def _is_edge(layout: Layout, ids: pa.Array, may_add: bool) -> bool | None:
    """Whether the layout's first row is an edge, or None if the sample does not tell.

    Where the edges `may_add` nodes, a cell that is none of the `ids` can still be an end.
    """
    cells = layout.first.cells
    if len(cells) < 2 or not cells[0] or is_title(layout.first):
        return False
    known = _known(cells[:2], ids)
    if called(SOURCE, cells) and called(TARGET, cells):
        return None if all(known) else False
    if any(known) or all(re.fullmatch(NUMERAL, cell) for cell in cells[:2]):
        return True
    alike = [row.cells for row in layout.below if len(row.cells) == len(cells)]
    if layout.below and not alike:
        return False
    below = [row for row in alike if row != cells]
    columns = list(zip(*below, strict=True))
    if any(map(_is_above_digits, cells, columns)):
        return False
    if any(cell in row[:3] for row in below for cell in cells[:3]):
        return True
    if any(map(_is_coded_like, cells[:2], columns)):
        # user1,user2 is a usual header too.
        return None if re.findall(r"\d+", ",".join(cells[:2])) == ["1", "2"] else True
    return None if may_add and not any(map(sounds_like_a_column, cells)) else False


def _is_coded_like(cell: str, column: Sequence[str]) -> bool:
    return bool(re.search(r"\d", cell)) and _shape(cell) in map(_shape, column)


def _is_above_digits(cell: str, column: Sequence[str]) -> bool:
    """A name above numbers, dates or codes."""
    coded = any(column) and all(re.search(r"\d", value) for value in column if value)
    is_name = not re.search(r"\d\d|^\W*\d", cell)
    return coded and is_name and not _is_coded_like(cell, column)


def _shape(cell: str) -> str:
    """C001 and C94 both have the shape C9."""
    return re.sub(r"\d+", "9", cell)


def _known(cells: list[str], ids: pa.Array) -> list[bool]:
    return (places(pa.array(cells, TEXT), ids) >= 0).tolist()


def _occurs_below(table: Table, cells: list[str]) -> bool:
    values = pa.array(cells, TEXT)
    return any(
        compute.any(compute.is_in(column, values)).as_py() for column in table.content.columns[:3]
    )
