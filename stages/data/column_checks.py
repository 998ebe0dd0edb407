"""Detecting columns that must not be features: identifiers and row numbers."""

import logging
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from ..io.numbers import holds_fractions
from ..io.table import Column, Table
from ..io.vocabulary import ROW_COUNTER, names_matching
from ..io.words import words_per_cell
from ..settings.tables import Kind

MIN_ROWS = 10
SAMPLE_ROWS = 2000
MIN_WORDS_FOR_TEXT = 5

log = logging.getLogger(__name__)


def why_unusable(column: Column) -> str | None:
    """Return the reason why a column is not a feature by default, if there is one."""
    if column.is_nested:
        return "holds nested values"
    is_counter = names_matching(ROW_COUNTER, [column.name]) and _count_if_unique(column) is not None
    return "is a row index" if is_counter and column.matches(r"\d*").all() else None


def is_identifier(column: Column, kind: Kind) -> bool:
    """Check whether a column is a row identifier. Measurements, dates and sentences are not."""
    if kind in ("date", "tags", "vector") or holds_fractions(column):
        return False
    if (_count_if_unique(column) or 0) < MIN_ROWS:
        return False
    if kind == "number":
        return bool(column.matches(r"\d*").all())
    sample = column.cells.filter(~column.empty)[:SAMPLE_ROWS]
    return not column.matches(".* .*").any() or words_per_cell(sample) < MIN_WORDS_FOR_TEXT


def _count_if_unique(column: Column) -> int | None:
    """Return the number of non-empty cells if they all differ."""
    distinct = len(column.distinct)
    empty = int(column.empty.sum())
    count = len(column.values) - empty
    return count if count == distinct - bool(empty) else None


def is_row_number(column: Column) -> bool:
    """Check whether a column runs 0, 1, 2, … or 1, 2, 3, … down the table."""
    if column.is_list or len(column.values) < MIN_ROWS or not column.matches(r"\d{1,18}").all():
        return False
    values = column.cells.cast(pa.int64()).to_numpy()
    return bool(values[0] <= 1 and (np.diff(values) == 1).all())


def warn_of_identifiers(table: Table, kinds: Mapping[str, Kind]) -> None:
    for name in (name for name, kind in kinds.items() if is_identifier(table[name], kind)):
        log.warning(
            "%s is unique per row. Take it out of `features` if it is only an identifier.",
            table[name].title,
        )
