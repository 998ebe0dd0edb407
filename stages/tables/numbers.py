"""Numbers and truth values, as people write them."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
from pyarrow import compute

from graphmill.tables.table import Column

# In a column of numbers, truth values or dates, these stand for no value.
ABSENT = r"|na|n/a|#n/a|nan|nat|null|none|<na>|\\N|[-–?.]"
TRUE, FALSE = r"true|t|yes|y|1|1[.,]0", r"false|f|no|n|0|0[.,]0"
CURRENCY = r"[$€£¥]"
GAP = r"[ '’\x{a0}\x{202f}]"
LARGEST = float(np.finfo(np.float32).max)


def _grammar(decimal: str) -> str:
    point, group = (r"\.", ",") if decimal == "." else (",", r"\.")
    whole = rf"\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d{{0,2}}(?:{GAP}\d{{3}})+"
    digits = rf"(?:(?:{whole})(?:{point}\d*)?|{point}\d+)(?:e[+-]?\d+)?|inf|infinity"
    return rf"(?:{CURRENCY}{GAP}?)?[+\-−]?{CURRENCY}?(?:{digits})(?:{GAP}?(?:%|{CURRENCY}))?"


NUMBER = f"{_grammar('.')}|{_grammar(',')}"


def numbers(column: Column, remedy: str) -> np.ndarray:
    """(n,) float64, with NaN for no value. `remedy` says what to do about any other cell."""
    values = None
    if column.table.decimal == "." or not (column.table.decimal or column.table.semicolons):
        with suppress(pa.ArrowInvalid):  # most columns need no more than this
            values = _cast(column.cells, column.empty)
    if values is None:
        values = _written_numbers(column, remedy)
    column.forbid(np.abs(values) > LARGEST, "is infinite or too large. Correct it.")
    return values


def booleans(column: Column, remedy: str) -> np.ndarray:
    """(n,) float64: 1, 0, or NaN for no value."""
    true, false = column.matches(TRUE), column.matches(FALSE)
    column.forbid(
        ~(true | false | column.matches(ABSENT)), f"is not 1, 0, true, false, yes or no. {remedy}"
    )
    return np.select([true, false], [1.0, 0.0], np.nan)


def _cast(cells: pa.Array, absent: np.ndarray) -> np.ndarray:
    return compute.if_else(absent, None, cells).cast(pa.float64()).to_numpy(zero_copy_only=False)


def _written_numbers(column: Column, remedy: str) -> np.ndarray:
    absent = column.matches(ABSENT)
    column.forbid(~absent & ~column.matches(NUMBER), f"is not a number. {remedy}")
    decimal = _decimal_mark(column, absent)
    group = "," if decimal == "." else "."
    cells = compute.replace_substring_regex(column.cells, rf"{CURRENCY}|{GAP}|[%{group}]", "")
    for written, meant in ((decimal, "."), ("−", "-")):
        cells = compute.replace_substring(cells, written, meant)
    return _cast(cells, absent) / np.where(column.matches(".*%"), 100, 1)


def _decimal_mark(column: Column, absent: np.ndarray) -> str:
    marks = column.table.decimal or ".,"
    misfits = {mark: ~absent & ~column.matches(_grammar(mark)) for mark in marks}
    fitting = [mark for mark in marks if not misfits[mark].any()]
    if not fitting:
        mark = min(marks, key=lambda mark: misfits[mark].sum())
        column.refuse(
            misfits[mark], f"does not fit the column's decimal mark {mark!r}. Correct it."
        )
    if len(fitting) == 2:
        # Outside a file with semicolons, a point before three digits is taken as a decimal one.
        marked = column.matches(".*[.,].*" if column.table.semicolons else ".*,.*")
        column.forbid(
            marked,
            "may hold a decimal mark or a thousands separator. Say which character is the decimal "
            "mark, with `decimal` or --decimal.",
        )
    return fitting[0]


def spells_numbers(column: Column) -> bool:
    """Whether every cell is a number or stands for no value."""
    return bool(replace(column, cells=column.cells.unique()).matches(f"{ABSENT}|{NUMBER}").all())
