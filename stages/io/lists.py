"""Parsers for list cells: Arrow lists, and text such as [0.1, 0.2], ['a', 'b'] or a|b."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
from pyarrow import compute

from .arrays import TEXT, contiguous
from .numbers import FLOAT32_MAX, MISSING, parse_numbers
from .table import ITEM_SEPARATOR, Column

# A list as Python, JSON or PostgreSQL prints it. Braces that contain a colon are a mapping.
BRACKETED = r"(?s)\[.*\]|\{[^:]*\}"
SPLIT_MARK = "\x1f"  # This replaces each notation's own separator before the split.


def _parse_lists(column: Column) -> pa.LargeListArray:
    """Return (n,) lists, with null for a missing value. Items parsed from text remain text."""
    if column.is_list:
        return contiguous(column.values)
    cells = column.cells
    inside = compute.utf8_trim_whitespace(compute.utf8_slice_codeunits(cells, 1, -1))
    is_quoted = compute.match_substring_regex(inside, r"""(?s)^['"].*['"]$""")
    unquoted = compute.utf8_slice_codeunits(inside, 1, -1)
    joined_items = compute.case_when(
        compute.make_struct(
            pa.array(~column.matches(BRACKETED)),
            is_quoted,
            # NumPy prints only spaces between numbers.
            compute.match_substring_regex(inside, r"^[-+.\de\sna]*$"),
            field_names=["plain", "quoted", "spaced"],
        ),
        compute.replace_substring(cells, ITEM_SEPARATOR, SPLIT_MARK),
        compute.replace_substring_regex(unquoted, r"""['"](?:\s*,\s*|\s+)['"]""", SPLIT_MARK),
        compute.replace_substring_regex(inside, r"\s+", SPLIT_MARK),
        compute.replace_substring(inside, ",", SPLIT_MARK),
    )
    present = compute.if_else(column.matches(MISSING), None, joined_items)
    return compute.split_pattern(present, SPLIT_MARK).cast(pa.large_list(TEXT))


def flatten_lists(column: Column) -> tuple[np.ndarray, Column]:
    """Flatten a list column. Return each non-empty item's row index, and the items as a column."""
    lists = _parse_lists(column)
    indices = compute.list_parent_indices(lists).to_numpy()
    items = _item_column(column, indices, compute.list_flatten(lists))
    if items.is_numeric:
        return indices, items
    nonempty = ~items.empty
    return indices[nonempty], _item_column(column, indices[nonempty], items.cells.filter(nonempty))


def _item_column(column: Column, indices: np.ndarray, values: pa.Array) -> Column:
    # Commas separate the items, so they cannot be decimal marks.
    table = replace(column.table, rows=column.table.rows[indices], decimal=".")
    return Column(table, column.name, values)


def parse_vectors(column: Column, remedy: str, width: int | None = None) -> np.ndarray:
    """Parse lists into (n, width) float32, with NaN if missing. `width` defaults to the mode."""
    indices, items = flatten_lists(column)
    lengths = np.bincount(indices, minlength=len(column.values))
    width = width or int(np.bincount(lengths[lengths > 0], minlength=1).argmax())
    present = lengths > 0
    column.forbid(present & (lengths != width), f"is not a list of {width:,} numbers. {remedy}")
    if items.is_numeric:
        values = items.values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        items.forbid(np.abs(values) > FLOAT32_MAX, "is infinite or too large. Correct it.")
    else:
        values = parse_numbers(items, remedy)
    matrix = np.full((len(lengths), width), np.nan, np.float32)
    matrix[present] = values.reshape(np.count_nonzero(lengths), width)
    return matrix
