"""Where a text table begins and what divides its cells, judged from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

SPACES = " "
# In order of preference, where several fit equally well. A comma may also be a decimal mark.
DELIMITERS = ("\t", ";", ",", "|", SPACES)
# As in SNAP's and KONECT's edge lists. `#python` is an id.
COMMENT = r"^\s*[#%](\s|$)"


class Layout(NamedTuple):
    """`first` holds the cells of the table's first row, which is on lines `start` to `stop` − 1."""

    delimiter: str
    first: list[str]
    start: int
    stop: int


def plain(name: str) -> str:
    """A column's name without what people vary: letter case, and the gaps between words."""
    return re.sub(r"[\s_\-]+", " ", name).strip().casefold()


def find_layout(lines: list[str], header: bool, wanted: Collection[str]) -> Layout | None:
    """None if there is no row. Above a header there may be a title, and else only comments."""
    names = {plain(name) for name in wanted} if header else set()
    fits = [fit for delimiter in DELIMITERS if (fit := _fit(lines, delimiter, header, names))]
    return max(fits, key=lambda fit: fit[0])[1] if fits else None


def _fit(
    lines: list[str], delimiter: str, header: bool, names: set[str]
) -> tuple[tuple[float, ...], Layout] | None:
    """How well a delimiter explains the lines, and the layout that it implies."""
    rows = _rows(lines, delimiter)
    comments = {row.start for row in rows if re.match(COMMENT, lines[row.start])}
    content = [row for row in rows if row.start not in comments]
    if not content:
        return None
    # Backwards, so that in a tie the rows of a short table outvote its title.
    width = Counter(len(row.first) for row in reversed(content)).most_common(1)[0][0]
    first, named = content[0], 0
    if header:
        first = next((r for r in content if len(r.first) == width and not _is_title(r)), first)
        found = [len(names & set(map(plain, row.first))) for row in rows]
        if named := max(found):
            holders = [row for row, count in zip(rows, found, strict=True) if count == named]
            first = next((row for row in holders if len(row.first) == width), holders[0])
    below = [row for row in content if row.start > first.start]
    agreeing = 1 + sum(len(row.first) == len(first.first) for row in below)
    divides = len(first.first) > 1 and 2 * agreeing >= len(content)
    # Spaces occur within cells, so they count only where nothing else divides the rows.
    return (named, divides, divides and delimiter != SPACES, divides * agreeing), first


def _rows(lines: list[str], delimiter: str) -> list[Layout]:
    """Each row that is not blank, as the layout in which it is the first."""
    if delimiter == SPACES:
        rows = [Layout(SPACES, line.split(), n, n + 1) for n, line in enumerate(lines)]
    else:
        # No cell can be longer than the sample, though it may be than the module's own limit.
        csv.field_size_limit(max(csv.field_size_limit(), sum(map(len, lines))))
        reader, rows = csv.reader(lines, delimiter=delimiter), []
        for cells in reader:
            start = rows[-1].stop if rows else 0
            rows.append(Layout(delimiter, [c.strip() for c in cells], start, reader.line_num))
    return [row for row in rows if any(row.first)]


def _is_title(row: Layout) -> bool:
    """A spreadsheet pads a title with empty cells to the table's width."""
    return len(row.first) > 1 and not any(row.first[1 + (len(row.first) > 3) :])
