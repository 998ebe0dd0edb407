"""Detecting columns that must not be features: identifiers and row numbers."""

import numpy as np
import pyarrow as pa

from ..encoders.kinds import infer_kind
from ..io.numbers import holds_fractions
from ..io.table import Column
from ..io.vocabulary import ID_LIKE, ROW_COUNTER, names_matching
from ..io.words import words_per_cell
from ..settings.tables import Kind

MIN_ROWS = 10
SAMPLE_ROWS = 2000
MIN_WORDS_FOR_TEXT = 5


def why_unusable(column: Column, explicit_kind: Kind | None) -> str | None:
    """Return the reason why a column is not a feature by default, if there is one."""
    if column.is_nested:
        return "holds nested values"
    is_counter = names_matching(ROW_COUNTER, [column.name]) and _count_if_unique(column) is not None
    if is_counter and column.matches(r"\d*").all():
        return "is a row index"
    return "is unique per row" if _is_identifier(column, explicit_kind) else None


def _is_identifier(column: Column, explicit_kind: Kind | None) -> bool:
    """Check whether a column only identifies its rows. Measurements, dates and sentences do not."""
    if column.is_list or holds_fractions(column) or (_count_if_unique(column) or 0) < MIN_ROWS:
        return False
    kind = explicit_kind or infer_kind(column)
    if kind in ("date", "tags", "vector"):
        return False
    # Unique numbers and names may still be informative, unless the column is called an id.
    has_id_name = bool(names_matching(ID_LIKE, [column.name]))
    if kind == "number":
        return bool(column.matches(r"\d*").all()) and (has_id_name or _is_row_number(column))
    if not column.matches(".* .*").any():
        return kind in ("category", "text") or has_id_name
    is_short = words_per_cell(column.cells.filter(~column.empty)[:SAMPLE_ROWS]) < MIN_WORDS_FOR_TEXT
    return is_short and (kind == "category" or has_id_name)


def _count_if_unique(column: Column) -> int | None:
    """Return the number of non-empty cells if they all differ."""
    distinct = len(column.distinct)
    empty = int(column.empty.sum())
    count = len(column.values) - empty
    return count if count == distinct - bool(empty) else None


def _is_row_number(column: Column) -> bool:
    """Check whether a column runs 0, 1, 2, … or 1, 2, 3, … down the table."""
    if not column.matches(r"\d{1,18}").all():
        return False
    values = column.cells.cast(pa.int64()).to_numpy()
    return bool(values[0] <= 1 and (np.diff(values) == 1).all())
