"""Where a text table begins and what divides its cells, judged from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

SPACES = " "
# In order of preference, where several fit equally well. A comma may also be a decimal mark.
DELIMITERS = ("\t", ";", ",", "|", SPACES)
# As in SNAP's and KONECT's edge lists. `#python` is an id.
COMMENT = r"^\s*[#%](\s|$)"


class Row(NamedTuple):
    """The cells on the lines from `start` to `stop` − 1."""

    cells: list[str]
    start: int
    stop: int


class Layout(NamedTuple):
    """`first` is the header, if there is one. `below` has the sample's further rows."""

    delimiter: str
    first: Row
    below: list[Row]


class _Fit(NamedTuple):
    """How well a delimiter explains the lines. Earlier fields count for more."""

    names_found: int
    divides: bool
    # Spaces occur within cells, so they count only where nothing else divides the rows.
    divides_without_spaces: bool
    rows_of_equal_width: int


@lru_cache(maxsize=2**16)
def plain(name: str) -> str:
    """A column's name without what people vary: letter case, and the gaps between words."""
    return re.sub(r"[\s_\-]+", " ", name).strip().casefold()


def find_layout(
    lines: list[str], header: bool, wanted: Collection[str], delimiters: Sequence[str], quotes: bool
) -> Layout | None:
    """None if there is no row. `wanted` are cells that the first row is likely to have.

    Above a header there may be a title, and else only comments.
    """
    names = {plain(name) for name in wanted}
    fits = []
    for delimiter in delimiters:
        rows = _rows(lines, delimiter, quotes)
        content = [
            row
            for row in rows
            if not re.match(COMMENT, lines[row.start]) or plain(row.cells[0]) in names
        ]
        if not content:
            continue
        first = _header(rows, content, names) if header else content[0]
        layout = Layout(delimiter, first, [row for row in content if row.start > first.start])
        fits.append((_fit(layout, len(content), names), layout))
    return max(fits, key=lambda pair: pair[0])[1] if fits else None


def split_line(line: str, delimiter: str, quotes: bool) -> list[str]:
    """The cells of a line on its own. A stray quote is an ordinary character."""
    if quotes and '"' in line:
        try:
            return next(_reader([line.strip() if delimiter == SPACES else line], delimiter))
        except csv.Error:
            line = re.sub(r'"([^"]*)"', lambda cell: cell[1].replace(delimiter, "_"), line)
    return line.split(None if delimiter == SPACES else delimiter)


def _reader(lines: list[str], delimiter: str) -> Any:
    return csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=delimiter == SPACES)


def _header(rows: list[Row], content: list[Row], names: set[str]) -> Row:
    """The row with most of the names, or else the first that is as wide as the table."""
    # Backwards, so that in a tie the rows of a short table outvote its title.
    width = Counter(len(row.cells) for row in reversed(content)).most_common(1)[0][0]
    found = [_names_in(row, names) for row in rows]
    if most := max(found):
        holders = [row for row, count in zip(rows, found, strict=True) if count == most]
        return next((row for row in holders if len(row.cells) == width), holders[0])
    full = (row for row in content if len(row.cells) == width and not is_title(row))
    return next(full, content[0])


def _fit(layout: Layout, rows: int, names: set[str]) -> _Fit:
    width = len(layout.first.cells)
    agreeing = 1 + sum(len(row.cells) == width for row in layout.below)
    divides = width > 1 and 2 * agreeing >= rows
    return _Fit(
        _names_in(layout.first, names),
        divides,
        divides and layout.delimiter != SPACES,
        agreeing if divides else 0,
    )


def _names_in(row: Row, names: set[str]) -> int:
    return len(names.intersection(map(plain, row.cells))) if names else 0


def _rows(lines: list[str], delimiter: str, quotes: bool) -> list[Row]:
    """Those that are not blank."""
    rows = []
    start = 0
    while start < len(lines):
        cells = split_line(lines[start], delimiter, quotes)
        stop = start + 1
        if quotes and delimiter != SPACES and lines[start].count('"') % 2:
            reader = _reader(lines[start:], delimiter)
            try:
                cells = next(reader)
                stop = start + reader.line_num
            except csv.Error:
                pass  # a stray quote, which is reported when the whole text is read
        rows.append(Row([cell.strip() for cell in cells], start, stop))
        start = stop
    return [row for row in rows if any(row.cells)]


def is_title(row: Row) -> bool:
    """A spreadsheet pads a title with empty cells to the table's width."""
    filled = 2 if len(row.cells) > 3 else 1
    return len(row.cells) > 1 and not any(row.cells[filled:])
