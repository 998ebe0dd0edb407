"""Numbers and truth values, as people write them."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import compute

from .table import Column, flags, matching

# In a column of numbers, truth values or dates, these stand for no value.
ABSENT = (
    r"|na|n/a|n\.a\.|nan|nat|null|\(null\)|none|<na>|\\N|[-–—?.]|--"
    r"|#n/a|#nv|#(?:null|div/0|value|num|ref)!|#name\?"
)
TRUE = r"true|t|yes|y|1|1[.,]0|wahr|vrai|verdadero"
FALSE = r"false|f|no|n|0|0[.,]0|falsch|faux|falso"
CURRENCY = r"(?:(?:US|[ACR])?\$|[€£¥₹]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD)"
GAP = r"[ '’\x{a0}\x{202f}\x{2009}]"
# A digit, and after it something like kg, km/h or °C.
UNIT = rf"\d{GAP}?(?P<unit>[\pL°][\pL°²³/]{{0,9}}\.?)$"
LARGEST = float(np.finfo(np.float32).max)


def _grammar(decimal: str) -> str:
    point, group = (r"\.", ",") if decimal == "." else (",", r"\.")
    thousands = rf"[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d{{0,2}}(?:{GAP}\d{{3}})+"
    lakhs = rf"[1-9]\d?(?:{group}\d\d)+{group}\d{{3}}"
    digits = (
        rf"(?:(?:\d+|{thousands}|{lakhs})(?:{point}\d*)?|{point}\d+)(?:e[+-]?\d+)?|inf|infinity"
    )
    before = rf"(?:{CURRENCY}{GAP}?)?"
    amount = rf"{before}(?:{digits})(?:{GAP}?(?:%|{CURRENCY}))?"
    # Accountants put a negative amount in brackets, and some programs its sign at the end.
    return rf"{before}(?:[+\-−]?{amount}|\({amount}\))|{amount}-"


NUMBER = f"{_grammar('.')}|{_grammar(',')}"


class Notation(NamedTuple):
    """How a column's numbers are written. Either is None if no cell has one."""

    decimal: str | None = None
    unit: str | None = None


def numbers(column: Column, remedy: str) -> np.ndarray:
    """(n,) float64, with NaN for no value. `remedy` says what to do about any other cell."""
    return read_numbers(column, remedy)[0]


def read_numbers(
    column: Column, remedy: str, learned: Notation | None = None
) -> tuple[np.ndarray, Notation]:
    """The `learned` decimal mark settles what is in doubt. Only the learned unit may be there."""
    decimal = "." if column.is_numeric else column.table.decimal
    likely = learned.decimal if learned else None
    read = None
    if (decimal or likely or ("," if column.table.semicolons else ".")) == ".":
        with suppress(pa.ArrowInvalid):  # most columns need no more than this
            values = _cast(column.cells, column.empty)
            pointed = compute.any(compute.match_substring(column.cells, ".")).as_py()
            read = values, Notation("." if pointed else None)
    if read is None:
        unit = learned.unit if learned else unit_of(column)
        read = _written_numbers(column, remedy, Notation(likely, unit))
    column.forbid(np.abs(read[0]) > LARGEST, "is infinite or too large. Correct it.")
    return read


def booleans(column: Column, remedy: str) -> np.ndarray:
    """(n,) float64: 1, 0, or NaN for no value."""
    true = column.matches(TRUE)
    false = column.matches(FALSE)
    column.forbid(
        ~(true | false | column.matches(ABSENT)), f"is not 1, 0, true, false, yes or no. {remedy}"
    )
    return np.select([true, false], [1.0, 0.0], np.nan)


def spells_numbers(column: Column) -> bool:
    """Whether every cell is a number or stands for no value."""
    distinct = column.with_cells(column.cells.unique())
    return bool(
        matching(without_unit(distinct.cells, unit_of(distinct)), f"{ABSENT}|{NUMBER}").all()
    )


def unit_of(column: Column) -> str | None:
    """What follows the number in most cells, if no cell has anything else there."""
    units = compute.extract_regex(column.cells, UNIT).drop_null().field("unit")
    distinct = units.unique().to_pylist()
    if len(distinct) != 1 or 2 * len(units) <= np.count_nonzero(~column.matches(ABSENT)):
        return None
    return distinct[0]


def without_unit(cells: pa.Array, unit: str | None) -> pa.Array:
    return (
        compute.replace_substring_regex(cells, rf"(\d){GAP}?\Q{unit}\E$", r"\1") if unit else cells
    )


def _cast(cells: pa.Array, absent: np.ndarray) -> np.ndarray:
    return compute.if_else(absent, None, cells).cast(pa.float64()).to_numpy(zero_copy_only=False)


def _written_numbers(column: Column, remedy: str, likely: Notation) -> tuple[np.ndarray, Notation]:
    absent = column.matches(ABSENT)
    cells = without_unit(column.cells, likely.unit)
    column.forbid(~absent & ~matching(cells, NUMBER), f"is not a number. {remedy}")
    _check_one_currency(column, absent)
    decimal = _decimal_mark(column, cells, absent, likely.decimal)
    group = "," if decimal == "." else "."
    signs = np.where(matching(cells, r".*\).*|.*-"), -1, 1)
    divisors = np.where(matching(cells, ".*%.*"), 100, 1)
    marked = matching(cells, ".*[.,].*")[~absent].any()
    cells = compute.replace_substring_regex(cells, rf"(?i){CURRENCY}|{GAP}|[%(){group}]|-$", "")
    cells = compute.replace_substring(cells, decimal, ".")
    cells = compute.replace_substring(cells, "−", "-")
    values = signs * _cast(cells, absent) / divisors
    return values, Notation(decimal if marked else None, likely.unit)


def _check_one_currency(column: Column, absent: np.ndarray) -> None:
    amounts = compute.if_else(absent, None, column.cells)
    signs = compute.struct_field(compute.extract_regex(amounts, f"(?P<sign>{CURRENCY})"), "sign")
    distinct = signs.drop_null().unique().to_pylist()
    if len(distinct) > 1:
        column.refuse(
            flags(compute.equal(signs, distinct[1]).fill_null(False)),
            f"is in another currency than the cells with {distinct[0]}. Convert them to one.",
        )


def _decimal_mark(column: Column, cells: pa.Array, absent: np.ndarray, learned: str | None) -> str:
    marks = column.table.decimal or ".,"
    misfits = {mark: ~absent & ~matching(cells, _grammar(mark)) for mark in marks}
    fitting = [mark for mark in marks if not misfits[mark].any()]
    if not fitting:
        mark = min(marks, key=lambda mark: misfits[mark].sum())
        column.refuse(
            misfits[mark], f"does not fit the column's decimal mark {mark!r}. Correct it."
        )
    if len(fitting) == 1:
        return fitting[0]
    if learned:
        return learned
    # Outside a file with semicolons, a point before three digits is taken as a decimal one.
    column.forbid(
        ~absent & matching(cells, ".*[.,].*" if column.table.semicolons else ".*,.*"),
        "may hold a decimal mark or a thousands separator. Say which character is the decimal "
        "mark, with `decimal` or --decimal.",
    )
    return "."
