"""Parsers for numbers and booleans, including local decimal marks, currencies and units."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import compute

from .arrays import TEXT, full_match, text, to_mask
from .table import Column

# Spellings of a missing number, boolean or date. The first alternative matches the empty string.
MISSING = (
    r"|na|n/a|n\.a\.|nan|nat|null|\(null\)|none|<na>|\\N|[-–—?.]|--"
    r"|#n/a|#nv|#(?:null|div/0|value|num|ref)!|#name\?"
)
TRUE = r"true|t|yes|y|1|1[.,]0|wahr|vrai|verdadero"
FALSE = r"false|f|no|n|0|0[.,]0|falsch|faux|falso"
CURRENCY = r"(?:(?:US|[ACR])?\$|[€£¥₹]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD)"
# A space or an apostrophe, between groups of digits or before a unit.
SPACER = r"[ '’\x{a0}\x{202f}\x{2009}]"
# A digit followed by a unit, such as kg, km/h or °C.
UNIT_NAME = r"[\pL°][\pL°²³/]{0,9}\.?"
UNIT = rf"\d{SPACER}?(?P<unit>{UNIT_NAME})$"
# A duration or a time of day, as in 1:23:45, 1:26.572 or 2 days 03:00:00, or plain seconds.
CLOCK = (
    r"(?:(?P<days>-?\d+) days?,? )?(?P<sign>[-+]?)"
    r"(?:(?:(?P<hours>\d+):)?(?P<minutes>\d+):)?(?P<seconds>\d+(?:\.\d+)?)"
)
# Two fields that may be hours and minutes, or minutes and seconds.
AMBIGUOUS_CLOCK = r"(?:[01]?\d|2[0-4]):\d\d"
# Each notation of durations, with the pattern of the cells whose scale it leaves undetermined.
CLOCK_UNITS = {"[h:]mm:ss": None, "h:mm:ss": AMBIGUOUS_CLOCK, "h:mm or m:ss": r".*:.*:.*"}
# If this fraction of the distinct values is of one kind, the rest are reported as errors.
MAJORITY = 0.8
FLOAT32_MAX = float(np.finfo(np.float32).max)
# Look for a fraction in this many cells first, which usually saves a pass over the column.
PROBE_SIZE = 100


def _number_pattern(decimal: str) -> str:
    """Return the regular expression of a number with the given decimal mark."""
    point, group = (r"\.", ",") if decimal == "." else (",", r"\.")
    thousands = rf"[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d{{0,2}}(?:{SPACER}\d{{3}})+"
    lakhs = rf"[1-9]\d?(?:{group}\d\d)+{group}\d{{3}}"  # Indian grouping, as in 12,34,567
    digits = rf"(?:(?:\d+|{thousands}|{lakhs})(?:{point}\d*)?|{point}\d+)(?:e[+-]?\d+)?"
    prefix = rf"(?:{CURRENCY}{SPACER}?)?"
    amount = rf"{prefix}(?:{digits}|inf|infinity)(?:{SPACER}?(?:%|{CURRENCY}))?"
    # Accountants put a negative amount in parentheses, and some programs put its sign at the end.
    return rf"{prefix}(?:[+\-−]?{amount}|\({amount}\))|{amount}-"


NUMBER = f"{_number_pattern('.')}|{_number_pattern(',')}"
# A number with any units or currency, as in 300 g, 1h 30m, 5'11" or kr 20.
QUANTITY = (
    rf"(?:\p{{Sc}}|kr\.?|rs\.?)?{SPACER}?(?:{NUMBER})|\d' ?\d\d?\"?"
    rf"|(?:[-+−]?\d[\d., ]*{SPACER}?(?:{UNIT_NAME}|\p{{Sc}}) ?)+"
)
# More distinct units than this are the letters of codes or addresses, as in 1012 AB.
MAX_UNITS = 10


class Notation(NamedTuple):
    """The decimal mark, unit and currency of a column. Each is None if no cell has one.

    `percent` says whether the numbers are percentages, and is None if that is not known.
    """

    decimal: str | None = None
    unit: str | None = None
    currency: str | None = None
    percent: bool | None = None


def parse_numbers(column: Column, remedy: str) -> np.ndarray:
    """Parse numbers into (n,) float64, with NaN for a missing value."""
    return parse_with_notation(column, remedy)[0]


def parse_with_notation(
    column: Column, remedy: str, training: Notation | None = None
) -> tuple[np.ndarray, Notation]:
    """Parse numbers, and report their notation. `remedy` ends the message about an invalid cell.

    `training` is the notation of the training data. Its decimal mark resolves ambiguous cells,
    and only its unit, its currency and its use of percent signs are accepted.
    """
    training_mark = training.decimal if training else None
    decimal = "." if column.is_numeric else column.table.decimal
    parsed = None
    if (decimal or training_mark or ("," if column.table.semicolons else ".")) == ".":
        with suppress(pa.ArrowInvalid):
            parsed = _parse_plain_numbers(column)
    if parsed is None:
        unit = training.unit if training else clock_unit(column) or unit_of(column)
        if unit in CLOCK_UNITS:
            parsed = _parse_durations(column, unit, remedy), Notation(unit=unit)
        else:
            parsed = _parse_formatted_numbers(column, remedy, training or Notation(unit=unit))
    column.forbid(np.abs(parsed[0]) > FLOAT32_MAX, "is infinite or too large. Correct it.")
    values, notation = parsed
    if training and training.percent not in (None, bool(notation.percent)):
        column.forbid(
            np.abs(values) > 0,
            f"has {'no' if training.percent else 'a'} percent sign, unlike the training data, so "
            "its scale is ambiguous. Write it the same way.",
        )
    return values, notation._replace(percent=bool(notation.percent))


def parse_booleans(column: Column, remedy: str) -> np.ndarray:
    """Parse booleans into (n,) float64: 1, 0, or NaN for a missing value."""
    if pa.types.is_boolean(column.values.type):
        return column.values.cast(pa.float64()).to_numpy(False)
    true, false, missing = (column.matches(pattern) for pattern in (TRUE, FALSE, MISSING))
    column.forbid(~(true | false | missing), f"is not 1, 0, true, false, yes or no. {remedy}")
    return np.select([true, false], [1.0, 0.0], np.nan)


def holds_fractions(column: Column) -> bool:
    """Check a sample for plain numbers that are not all whole. No regular expression is run."""
    values = column.sample(PROBE_SIZE).values
    if not pa.types.is_floating(values.type):
        if values.type != TEXT:
            return False
        values = values.filter(compute.not_equal(values, text("")))
    try:
        numbers = values.cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        return False
    # Codes such as 038.9 have leading zeros.
    if values.type == TEXT and (numbers[to_mask(compute.starts_with(values, "0"))] >= 1).any():
        return False
    return bool((np.floor(numbers) < numbers).any())


def holds_only_numbers(column: Column) -> bool:
    """Return whether every cell is a number or a missing value."""
    if column.is_numeric:
        return True
    distinct = column.with_cells(column.cells.unique())
    cells = without_unit(distinct.cells, unit_of(distinct))
    return bool(full_match(cells, f"{MISSING}|{NUMBER}").all())


def holds_quantities(column: Column) -> bool:
    """Check whether nearly all values are numbers in a few units, such as 5 kg and 300 g."""
    values = column.with_cells(column.distinct.filter(~full_match(column.distinct, MISSING)))
    is_quantity = values.matches(QUANTITY)
    if is_quantity.sum() < MAJORITY * len(is_quantity) or values.matches(NUMBER)[is_quantity].all():
        return False
    # Seats such as 12A are codes, unlike the abbreviations of thousands, millions and billions.
    if values.matches(r"\d+(?-i:[A-Z])?").all() and not values.matches(r"\d+[KMB]?").all():
        return False
    units = compute.replace_substring_regex(values.cells.filter(is_quantity), r"\PL", "")
    return len(units.unique()) <= MAX_UNITS


def clock_unit(column: Column) -> str | None:
    """Return the notation of a column of durations or times of day, or None for any other column.

    Most values must be written as on a clock, and the others as plain seconds.
    """
    if not compute.any(compute.match_substring(column.cells, ":")).as_py():
        return None
    cells = column.cells.unique()
    cells = cells.filter(~full_match(cells, MISSING))
    has_colon = full_match(cells, r"[^:]*(?::[0-5]\d){1,2}(?:\.\d+)?")
    is_duration = full_match(cells, CLOCK) & (has_colon | full_match(cells, "[^:]*"))
    if 2 * has_colon.sum() <= len(cells) or not is_duration.all():
        return None
    has_two_fields = full_match(cells, "[^:]*:[^:]*")
    if not has_two_fields.any():
        return "h:mm:ss"
    if (has_two_fields & ~full_match(cells, AMBIGUOUS_CLOCK)).any():
        return "[h:]mm:ss"
    return None if (has_colon & ~has_two_fields).any() else "h:mm or m:ss"


def unit_of(column: Column) -> str | None:
    """Return the unit that follows the number in most cells, if no cell has a different one."""
    with_unit = column.cells.filter(compute.match_substring_regex(column.cells, UNIT))
    if 2 * len(with_unit) <= np.count_nonzero(~column.matches(MISSING)):
        return None
    units = compute.extract_regex(with_unit, UNIT).field("unit").unique().to_pylist()
    unit = min(units, key=len)
    return unit if {*units} <= {*_unit_spellings(unit)} else None


def without_unit(cells: pa.Array, unit: str | None) -> pa.Array:
    if not unit:
        return cells
    spellings = "|".join(rf"\Q{spelling}\E" for spelling in _unit_spellings(unit))
    return compute.replace_substring_regex(cells, rf"(\d){SPACER}?(?:{spellings})$", r"\1")


def _unit_spellings(unit: str) -> list[str]:
    """List a unit's singular and plural. A short symbol has no plural, as `ms` is not metres."""
    singular = unit.removesuffix("s")
    return [singular, f"{singular}s"] if len(singular) > 1 and singular.isalpha() else [unit]


def _parse_plain_numbers(column: Column) -> tuple[np.ndarray, Notation]:
    """Convert typed numbers, or text that Arrow can cast. Other text raises `ArrowInvalid`."""
    if pa.types.is_integer(column.values.type):
        return column.values.cast(pa.float64(), safe=False).to_numpy(False), Notation()
    if pa.types.is_float64(column.values.type):
        values = column.values.to_numpy(False)
        # Arrow formats an integer below 1e10 without a point, so only the others are cast to text.
        cells = pa.array(values[(np.floor(values) < values) | (np.abs(values) >= 1e10)])
    else:  # float32 and decimals take the value of their text, so 0.1 equals a CSV file's 0.1.
        cells = column.cells
        values = _to_floats(cells, column.empty)
    parts = (part.cast(TEXT) for part in (cells[:PROBE_SIZE], cells[PROBE_SIZE:]))
    has_point = any(compute.any(compute.match_substring(part, ".")).as_py() for part in parts)
    return values, Notation("." if has_point else None)


def _to_floats(cells: pa.Array, missing: np.ndarray) -> np.ndarray:
    cells = compute.if_else(missing, None, cells) if missing.any() else cells
    return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)


def _parse_formatted_numbers(
    column: Column, remedy: str, expected: Notation
) -> tuple[np.ndarray, Notation]:
    missing = column.matches(MISSING)
    cells = without_unit(column.cells, expected.unit)
    if (invalid := ~missing & ~full_match(cells, NUMBER)).any():
        if invalid.sum() > 1 and column.matches(QUANTITY)[invalid].all():
            column.refuse(
                invalid,
                "is not a number in a unit that the whole column shares. Convert the column to one "
                "unit, or split it into a column of numbers and a column of units.",
            )
        column.refuse(invalid, f"is not a number. {remedy}")
    currency = _single_currency(column, missing, expected.currency)
    decimal = _decimal_mark(column, cells, missing, expected.decimal)
    group = "," if decimal == "." else "."
    signs = np.where(full_match(cells, r".*\).*|.*-"), -1, 1)
    is_percent = full_match(cells, ".*%.*")
    has_mark = full_match(cells, ".*[.,].*")[~missing].any()
    cells = compute.replace_substring_regex(cells, rf"(?i){CURRENCY}|{SPACER}|[%(){group}]|-$", "")
    cells = compute.replace_substring(cells, decimal, ".")
    cells = compute.replace_substring(cells, "−", "-")
    values = signs * _to_floats(cells, missing) / np.where(is_percent, 100, 1)
    if percent := bool(is_percent.any()):
        column.forbid(
            ~is_percent & (np.abs(values) > 0),
            "has no percent sign, unlike other cells of the column, so it may be a percentage or "
            "a fraction. Write all cells with %, or none.",
        )
    return values, Notation(decimal if has_mark else None, expected.unit, currency, percent)


def _parse_durations(column: Column, unit: str, remedy: str) -> np.ndarray:
    """Parse durations into seconds. Two fields are minutes and seconds."""
    missing = column.matches(MISSING)
    column.forbid(~missing & ~column.matches(CLOCK), f"is not a duration, as 1:23:45 is. {remedy}")
    if ambiguous := CLOCK_UNITS[unit]:
        column.forbid(
            column.matches(ambiguous),
            f"is ambiguous, because the training data is written as {unit}. Write it the same way.",
        )
    fields = compute.extract_regex(column.cells, f"(?i)^{CLOCK}$")
    days, hours, minutes, seconds = (
        np.nan_to_num(_to_floats(field, full_match(field, "")))
        for field in map(fields.field, ("days", "hours", "minutes", "seconds"))
    )
    signs = np.where(full_match(fields.field("sign"), "-"), -1, 1)
    return np.where(missing, np.nan, 86400 * days + signs * (3600 * hours + 60 * minutes + seconds))


def _single_currency(column: Column, missing: np.ndarray, expected: str | None) -> str | None:
    """Return the column's currency. Refuse a second one, or any other than the `expected` one."""
    amounts = compute.if_else(missing, None, column.cells)
    symbols = compute.struct_field(compute.extract_regex(amounts, f"(?P<symbol>{CURRENCY})"), 0)
    currency = expected or next(iter(symbols.drop_null().unique().to_pylist()), None)
    if currency:
        column.forbid(
            to_mask(compute.not_equal(symbols, currency).fill_null(False)),
            f"is in another currency than the {'training data' if expected else 'cells'} with "
            f"{currency}. Convert them to one.",
        )
    return currency


def _decimal_mark(column: Column, cells: pa.Array, missing: np.ndarray, default: str | None) -> str:
    marks = column.table.decimal or ".,"
    failures = {mark: ~missing & ~full_match(cells, _number_pattern(mark)) for mark in marks}
    valid_marks = [mark for mark in marks if not failures[mark].any()]
    if not valid_marks:
        mark = min(marks, key=lambda mark: failures[mark].sum())
        problem = f"does not fit the column's decimal mark {mark!r}. Correct it."
        column.refuse(failures[mark], problem)
    if len(valid_marks) == 1:
        return valid_marks[0]
    if default:
        return default
    # 1.234 is ambiguous only in a semicolon-separated file, and 1,234 in any file.
    likelier, other = (",", ".") if column.table.semicolons else (".", ",")
    column.forbid(
        ~missing & full_match(cells, ".*[.,].*" if column.table.semicolons else ".*,.*"),
        "may hold a decimal mark or a thousands separator. Say which character is the decimal "
        f"mark, with `decimal: {likelier}` or `decimal: {other}`.",
    )
    return "."
