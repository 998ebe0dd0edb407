"""Cells that hold a list: Parquet's own lists, text like [0.1, 0.2] or ['a', 'b'], and a|b."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
from pyarrow import compute

from .numbers import ABSENT, LARGEST, numbers
from .table import ITEM_SEPARATOR, TEXT, Column, whole

# As Python, JSON and PostgreSQL write a list. With a colon, braces hold a mapping.
BRACKETED = r"(?s)\[.*\]|\{[^:]*\}"
_BETWEEN_ITEMS = "\x1f"


def lists_of(column: Column) -> pa.LargeListArray:
    """(n,) lists, of text unless the file holds numbers. A cell without a value gives null."""
    if column.is_list:
        return whole(column.values)
    cells = column.cells
    inside = compute.utf8_trim_whitespace(compute.utf8_slice_codeunits(cells, 1, -1))
    quoted = compute.match_substring_regex(inside, r"""(?s)^['"].*['"]$""")
    unquoted = compute.utf8_slice_codeunits(inside, 1, -1)
    marked = compute.case_when(
        compute.make_struct(
            pa.array(~column.matches(BRACKETED)),
            quoted,
            # NumPy writes only spaces between numbers.
            compute.match_substring_regex(inside, r"^[-+.\de\sna]*$"),
            field_names=["plain", "quoted", "spaced"],
        ),
        compute.replace_substring(cells, ITEM_SEPARATOR, _BETWEEN_ITEMS),
        compute.replace_substring_regex(unquoted, r"""['"](?:\s*,\s*|\s+)['"]""", _BETWEEN_ITEMS),
        compute.replace_substring_regex(inside, r"\s+", _BETWEEN_ITEMS),
        compute.replace_substring(inside, ",", _BETWEEN_ITEMS),
    )
    known = compute.if_else(column.matches(ABSENT), None, marked)
    return compute.split_pattern(known, _BETWEEN_ITEMS).cast(pa.large_list(TEXT))


def items_of(column: Column) -> tuple[np.ndarray, Column]:
    """Each item's position among the rows, and all items as a column that knows their rows."""
    lists = lists_of(column)
    positions = compute.list_parent_indices(lists).to_numpy()
    values = compute.list_flatten(lists)
    items = _items(column, positions, values)
    if items.is_numeric:
        return positions, items
    filled = ~items.empty
    return positions[filled], _items(column, positions[filled], items.cells.filter(filled))


def _items(column: Column, positions: np.ndarray, values: pa.Array) -> Column:
    # Commas divide the items, so they cannot be decimal marks.
    table = replace(column.table, rows=column.table.rows[positions], decimal=".")
    return Column(table, column.name, values)


def vectors(column: Column, remedy: str, width: int | None = None) -> np.ndarray:
    """(n, width) float32, with NaN for no value. The width is by default the most frequent."""
    positions, items = items_of(column)
    lengths = np.bincount(positions, minlength=len(column.values))
    width = width or int(np.bincount(lengths[lengths > 0], minlength=1).argmax())
    column.forbid(
        (lengths > 0) & (lengths != width), f"is not a list of {width:,} numbers. {remedy}"
    )
    if items.is_numeric:
        values = items.values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        items.forbid(np.abs(values) > LARGEST, "is infinite or too large. Correct it.")
    else:
        values = numbers(items, remedy)
    matrix = np.full((len(lengths), width), np.nan, np.float32)
    matrix[lengths > 0] = values.reshape(np.count_nonzero(lengths), width)
    return matrix
