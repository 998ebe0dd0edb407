"""Detection of a text table's delimiter and first row, from a sample of its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from .numbers import MISSING
from .vocabulary import normalise_name

SPACES = " "
# Of delimiters that fit equally well, the earlier wins. A comma may also be a decimal mark.
DELIMITERS = ("\t", ";", ",", "|", SPACES)
# A comment, as in SNAP's and KONECT's edge lists. A space must follow, as `#python` is an id.
COMMENT = r"^\s*[#%](\s|$)"


class Row(NamedTuple):
    """A row's cells, which span the lines from `start` to `stop` − 1, counted from 0."""

    cells: list[str]
    start: int
    stop: int


class Layout(NamedTuple):
    """A table's delimiter, its `first` row (the header, if any), and the sampled rows `below`."""

    delimiter: str
    first: Row
    below: list[Row]


def find_layout(
    lines: list[str], header: bool, hints: Collection[str], delimiters: Sequence[str], quotes: bool
) -> Layout | None:
    """Return the layout of the delimiter that fits best, or None if there is no row.

    `hints` are cells that the first row is likely to have. Comments may precede the first row.
    With `header`, a title may precede it too.
    """
    names = {normalise_name(name) for name in hints}
    candidates = []
    for delimiter in delimiters:
        rows = _nonblank_rows(lines, delimiter, quotes)
        data = [
            row
            for row in rows
            if not re.match(COMMENT, lines[row.start]) or normalise_name(row.cells[0]) in names
        ]
        if not data:
            continue
        first = _find_header(rows, data, names) if header else data[0]
        layout = Layout(delimiter, first, [row for row in data if row.start > first.start])
        candidates.append((_score_layout(layout, len(data), names), layout))
    return max(candidates, key=lambda pair: pair[0])[1] if candidates else None


def split_line(line: str, delimiter: str, quotes: bool) -> list[str]:
    """Split a single line into cells. An unmatched quote is an ordinary character."""
    if quotes and '"' in line:
        try:
            return next(_csv_reader([line.strip() if delimiter == SPACES else line], delimiter))
        except csv.Error:
            line = re.sub(r'"([^"]*)"', lambda cell: cell[1].replace(delimiter, "_"), line)
    return line.split(None if delimiter == SPACES else delimiter)


def rejoin_cells(cells: list[str], delimiter: str) -> list[str]:
    """Undo the splits at delimiters that a space follows, as in the unquoted `24, High Street`."""
    joined = cells[:1]
    for cell in cells[1:]:
        if cell.startswith(" ") and cell.strip():
            joined[-1] += delimiter + cell
        else:
            joined.append(cell)
    return joined


def _csv_reader(lines: list[str], delimiter: str) -> Any:
    return csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=delimiter == SPACES)


def _find_header(rows: list[Row], data: list[Row], names: set[str]) -> Row:
    """Return the row with the most `names`, or else the first that has the table's usual width."""
    # Counting backwards lets the rows of a short table win a tie against its title.
    width = Counter(len(row.cells) for row in reversed(data)).most_common(1)[0][0]
    counts = [_count_names(row, names) for row in rows]
    if max_count := max(counts):
        best = [row for row, count in zip(rows, counts, strict=True) if count == max_count]
        return next((row for row in best if len(row.cells) == width), best[0])
    full_rows = [row for row in data if len(row.cells) == width and not is_title(row)]
    return full_rows[_starts_with_groups(full_rows)] if full_rows else data[0]


def _starts_with_groups(rows: list[Row]) -> bool:
    """Check for a row that names groups of columns, with gaps or repeats, above the header."""
    if len(rows) < 3 or len({"", *rows[0].cells[1:]}) == len(rows[0].cells):
        return False
    if any(re.fullmatch(MISSING, cell, re.IGNORECASE) for cell in rows[1].cells):
        return False
    columns = zip(*(row.cells for row in rows[1:]), strict=True)
    has_digits = ([bool(re.search(r"\d", cell)) for cell in column] for column in columns)
    return any(not name and all(values) for name, *values in has_digits)


def _score_layout(layout: Layout, rows: int, names: set[str]) -> tuple[int, ...]:
    """Score how well a delimiter fits the sample. Scores are compared lexicographically."""
    width = len(layout.first.cells)
    same_width = 1 + sum(len(row.cells) == width for row in layout.below)
    splits = width > 1 and 2 * same_width >= rows
    # Spaces also occur inside cells, so they win only if no other delimiter splits the rows.
    preferred = splits and layout.delimiter != SPACES
    return _count_names(layout.first, names), splits, preferred, same_width if splits else 0


def _count_names(row: Row, names: set[str]) -> int:
    return len(names.intersection(map(normalise_name, row.cells))) if names else 0


def _nonblank_rows(lines: list[str], delimiter: str, quotes: bool) -> list[Row]:
    rows: list[Row] = []
    start = 0
    while start < len(lines):
        cells = split_line(lines[start], delimiter, quotes)
        stop = start + 1
        if quotes and delimiter != SPACES and lines[start].count('"') % 2:
            reader = _csv_reader(lines[start:], delimiter)
            with suppress(csv.Error):  # An unmatched quote is reported when the file is parsed.
                cells = next(reader)
                stop = start + reader.line_num
        if rows and len(joined := rejoin_cells(cells, delimiter)) == len(rows[0].cells) > 1:
            cells = joined
        rows.append(Row([cell.strip() for cell in cells], start, stop))
        start = stop
    return [row for row in rows if any(row.cells)]


def is_title(row: Row) -> bool:
    """Return whether a row is a title, which a spreadsheet has padded with empty cells."""
    max_filled = 2 if len(row.cells) > 3 else 1
    return len(row.cells) > 1 and not any(row.cells[max_filled:])
