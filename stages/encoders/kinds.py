"""Telling a column's kind from its cells."""

import numpy as np
from pyarrow import compute

from ..io.dates import DATE
from ..io.lists import BRACKETED, items_of
from ..io.numbers import ABSENT, FALSE, NUMBER, TRUE, unit_of, without_unit
from ..io.table import ITEM_SEPARATOR, Column, matching
from ..io.words import words_per_cell
from ..settings.tables import Kind

MOST_CATEGORIES = 1000
# Of a column's distinct values. With this share of numbers, the rest are mistakes to point out.
MOSTLY = 0.8
JUDGED_VALUES = 5000
JUDGED_LISTS = 200
FEW_VALUES = 20
# Codes such as postcodes show themselves by leading zeros: in this share of the values, or in any
# if all have the same length of at least so many digits.
PADDED_SHARE = 0.05
CODE_DIGITS = 4


def kind_of(column: Column) -> Kind:
    """What a column's distinct values suggest."""
    if column.is_list:
        return _kind_of_lists(column)
    values = _sample(column)
    if not len(values.cells):
        return "category"
    if values.matches(f"{TRUE}|{FALSE}").all():
        return "boolean"
    if _is_mostly(values.matches(NUMBER)):
        return "category" if _are_codes(values) else "number"
    if _is_mostly(values.matches(DATE)):
        return "date"
    if _is_mostly(matching(without_unit(values.cells, unit_of(values)), NUMBER)):
        return "number"
    if _is_mostly(values.matches(BRACKETED)):
        return _kind_of_lists(column)
    if values.matches(rf".*\S\{ITEM_SEPARATOR}\S.*").mean() >= 1 - MOSTLY:
        return "tags"
    many = min(MOST_CATEGORIES, max(FEW_VALUES, len(column.cells) / 10))
    return "text" if len(values.cells) > many and words_per_cell(values.cells) > 1.5 else "category"


def is_mostly_digits(column: Column) -> bool:
    """Whether text may be numbers or dates in a form that Graphmill does not read."""
    values = _sample(column)
    if len(values.cells) <= FEW_VALUES or values.matches(r"\d+").all():
        return False
    digits = compute.count_substring_regex(values.cells, r"\d").to_numpy()
    letters = compute.count_substring_regex(values.cells, r"\pL").to_numpy()
    is_code = values.matches(r"\pL+[-_]?\d+|[\da-f-]{12,}")
    return bool(((digits >= letters) & (digits > 0) & ~is_code).mean() >= 0.5)


def _sample(column: Column) -> Column:
    """Distinct values from all over the column, other than those that stand for no value."""
    distinct = column.cells.unique()
    sample = distinct[:: 1 + len(distinct) // JUDGED_VALUES]
    return column.with_cells(sample.filter(~matching(sample, ABSENT)))


def _is_mostly(mask: np.ndarray) -> bool:
    return bool(mask.mean() >= MOSTLY)


def _are_codes(values: Column) -> bool:
    padded = values.matches(r"0\d+")
    lengths = compute.utf8_length(values.cells).to_numpy()
    if padded.any() and lengths.min() == lengths.max() >= CODE_DIGITS:
        return True
    return bool(padded.sum() > 1 and padded.mean() >= PADDED_SHARE)


def _kind_of_lists(column: Column) -> Kind:
    """Numbers are a vector, unless they are whole and their count varies, as ids' would."""
    filled = np.flatnonzero(~column.empty)
    sample = column.with_cells(column.values.take(filled[:: 1 + len(filled) // JUDGED_LISTS]))
    positions, items = items_of(sample)
    if not len(positions) or not _is_mostly(items.matches(f"{ABSENT}|{NUMBER}")):
        return "tags"
    lengths = np.bincount(positions)
    varying = len(set(lengths[lengths > 0])) > 1
    return "tags" if varying and items.matches(r"-?\d*").all() else "vector"
