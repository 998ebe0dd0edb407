"""Inferring a column's kind, such as number or category, from its cells."""

import numpy as np
from pyarrow import compute

from ..io.arrays import full_match
from ..io.date_columns import holds_spreadsheet_dates
from ..io.dates import DATE
from ..io.lists import BRACKETED, flatten_lists
from ..io.numbers import (
    FALSE,
    MAJORITY,
    MISSING,
    NUMBER,
    TRUE,
    clock_unit,
    holds_fractions,
    holds_quantities,
    unit_of,
    without_unit,
)
from ..io.table import ITEM_SEPARATOR, Column
from ..io.typed import is_categorical
from ..io.words import words_per_cell
from ..settings.tables import Kind
from .category import MAX_CATEGORIES

SAMPLE_VALUES = 5000
SAMPLE_LISTS = 200
FEW_VALUES = 20
# Numbers are codes, such as postcodes, if this fraction of them has a leading zero, or if any has
# and all have the same length of at least `CODE_DIGITS`.
ZERO_PADDED_FRACTION = 0.05
CODE_DIGITS = 4
# A date in another language, as in 5. März 2023 or 2023年3月5日.
FOREIGN_DATE = (
    r"(\d\d?[. /-]+(de )?\pL{3,}[. /-]+(de )?[12]\d{3}"
    r"|[12]\d{3}[年년] ?\d\d?[月월])[^a-z]*"
)


def infer_kind(column: Column) -> Kind:
    if column.is_list:
        return _kind_of_lists(column)
    if column.is_scalar and not column.is_temporal and holds_spreadsheet_dates(column):
        return "date"
    if holds_fractions(column) and not is_categorical(column):
        return "number"
    values = _distinct_sample(column)
    if not len(values.cells):
        return "category"
    if values.matches(f"{TRUE}|{FALSE}").all():
        return "boolean"
    if _is_majority(values.matches(NUMBER)):
        are_codes = _are_codes(values) or _are_ranks_and_letters(values)
        return "category" if is_categorical(column) or are_codes else "number"
    if _is_majority(values.matches(DATE)):
        return "date"
    if is_categorical(column) and len(column.distinct) <= MAX_CATEGORIES:
        return "category"
    if clock_unit(values) and clock_unit(column):
        return "number"
    if _is_majority(full_match(without_unit(values.cells, unit_of(values)), NUMBER)):
        return "number"
    # Categories would lose the order of so many values, so the parser is left to refuse them.
    if len(values.cells) > FEW_VALUES:
        if _is_majority(values.matches(FOREIGN_DATE)):
            return "date"
        if holds_quantities(values):
            return "number"
    if _is_majority(values.matches(BRACKETED)):
        return _kind_of_lists(column)
    if values.matches(rf".*\S\{ITEM_SEPARATOR}\S.*").mean() >= 1 - MAJORITY:
        return "tags"
    many = min(MAX_CATEGORIES, max(FEW_VALUES, len(column.values) / 10))
    return "text" if len(values.cells) > many and words_per_cell(values.cells) > 1.5 else "category"


def _distinct_sample(column: Column) -> Column:
    """Sample distinct values evenly from the whole column, skipping missing ones."""
    sample = column.distinct[:: 1 + len(column.distinct) // SAMPLE_VALUES]
    return column.with_cells(sample.filter(~full_match(sample, MISSING)))


def _is_majority(mask: np.ndarray) -> bool:
    return bool(mask.mean() >= MAJORITY)


def _are_codes(values: Column) -> bool:
    padded = values.matches(r"0\d+")
    lengths = compute.utf8_length(values.cells).to_numpy()
    if padded.any() and lengths.min() == lengths.max() >= CODE_DIGITS:
        return True
    return bool(padded.sum() > 1 and padded.mean() >= ZERO_PADDED_FRACTION)


def _are_ranks_and_letters(values: Column) -> bool:
    """Check for the numbers 1, 2, … beside single letters, such as a race's places and `R`."""
    is_rank = values.matches(r"\d{1,3}")
    if is_rank.all() or not is_rank.any() or not (is_rank | values.matches("(?-i:[A-Z])")).all():
        return False
    ranks = values.cells.filter(is_rank).cast("int64").to_numpy()
    return bool(ranks.min() <= 1 and len(ranks) >= MAJORITY * ranks.max())


def _kind_of_lists(column: Column) -> Kind:
    """Classify lists of numbers as vectors, unless they are integers of varying count, like ids."""
    filled = np.flatnonzero(~column.empty)
    sample = column.with_cells(column.values.take(filled[:: 1 + len(filled) // SAMPLE_LISTS]))
    rows, items = flatten_lists(sample)
    if not len(rows) or not _is_majority(items.matches(f"{MISSING}|{NUMBER}")):
        return "tags"
    lengths = np.bincount(rows)
    varying = len(set(lengths[lengths > 0])) > 1
    return "tags" if varying and items.matches(r"-?\d*").all() else "vector"
