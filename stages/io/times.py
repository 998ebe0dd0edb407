"""A column of times, as the ticks of `graphmill.settings.times`."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import compute

from ..errors import GraphmillError
from ..settings.times import DAY, SECOND
from .dates import read_dates
from .numbers import ABSENT, NUMBER, numbers
from .table import TEXT, Column, flags, quoted, whole

REMEDY = "A time must be a date or a number. Correct it."
# Numbers in this range are taken for Unix times, from 1973 to 2096.
UNIX_SECONDS = (1e8, 4e9)
UNIX_UNITS = (SECOND, SECOND / 1e3, SECOND / 1e6, SECOND / 1e9)
# The ways to write a date in digits alone, each with the pattern of its cells.
YY, MM, DD = r"\d\d", "(?:0[1-9]|1[0-2])", r"(?:0[1-9]|[12]\d|3[01])"
YYYY = r"(?:19|20)\d\d"
PACKED = {
    "%y%m%d": YY + MM + DD,
    "%d%m%y": DD + MM + YY,
    "%m%d%y": MM + DD + YY,
    "%Y%m": YYYY + MM,
    "%Y%m%d": YYYY + MM + DD,
    "%d%m%Y": DD + MM + YYYY,
    "%m%d%Y": MM + DD + YYYY,
}
TIME_OF_DAY = r"(?:[T ]\d\d?:.*)?"
JUDGED_VALUES = 5000


class TimeFormat(NamedTuple):
    """How a column writes its times, so that new rows are read alike.

    dated:  whether they are dates or Unix times, and not numbers in a unit of their own
    unit:   the ticks in one unit, if they are numbers
    packed: the format of dates that are written in digits alone
    order:  that of day and month, if the cells settled it
    """

    dated: bool = True
    unit: float | None = None
    packed: str | None = None
    order: str | None = None


def read_times(column: Column, learned: TimeFormat | None = None) -> tuple[np.ndarray, TimeFormat]:
    """(n,) float64 ticks. Every row must have a time."""
    times, written = _read(column, learned or TimeFormat())
    column.forbid(np.isnan(times), "holds no time. Fill it in, or remove the row.")
    if learned and len(times) and written.dated != learned.dated:
        kind = "a date" if learned.dated else "a plain number"
        column.refuse(np.ones(len(times), bool), f"is not {kind}, as the model's times are.")
    return times.round(), written


def packed_formats(column: Column) -> list[str]:
    """Those of `PACKED` that fit all of a column's values."""
    values = sample_of(column)
    if not len(values.cells):
        return []
    values = _with_leading_zeros(values)
    return [form for form, digits in PACKED.items() if values.matches(digits + TIME_OF_DAY).all()]


def unix_unit(values: np.ndarray) -> float | None:
    """The ticks in one unit, if the numbers are plausible Unix times in any usual unit."""
    low, high = (SECOND * bound for bound in UNIX_SECONDS)
    middle = np.nanmedian(values)
    return next((unit for unit in UNIX_UNITS if low <= middle * unit <= high), None)


def time_column(times: np.ndarray, dated: bool) -> pa.Array:
    """Ticks as the dates, moments or numbers that an output shows."""
    if not dated:
        values = times / SECOND
        return pa.array(values if (values % 1).any() else values.astype(np.int64))
    moments = times.astype(np.int64).astype("datetime64[us]")
    unit = "us" if (times % SECOND).any() else "s" if (times % DAY).any() else "D"
    return pa.array(moments.astype(f"datetime64[{unit}]"))


def spelled_time(time: float, dated: bool) -> str:
    return time_column(np.array([time]), dated).cast(TEXT)[0].as_py()


def _read(column: Column, learned: TimeFormat) -> tuple[np.ndarray, TimeFormat]:
    if column.is_temporal:
        return _microseconds(whole(column.values)), TimeFormat()
    values = sample_of(column)
    if not len(values.cells):
        return np.full(len(column.values), np.nan), learned
    if packed := _packed_format(column, learned):
        column = _with_leading_zeros(column)
        column = replace(column, table=replace(column.table, date_format=packed))
    elif values.matches(NUMBER).mean() > 0.5 and values.matches(r"\d+\.\d+\.\d+").mean() < 0.5:
        return _read_numbers(column, learned)
    else:
        with suppress(pa.ArrowInvalid):  # most columns are in ISO form, which is far quicker
            if not column.table.date_format:
                return _microseconds(column.cells), TimeFormat()
    days, order = _distinct_dates(column, learned.order)
    return days * DAY, TimeFormat(packed=packed, order=order)


def _read_numbers(column: Column, learned: TimeFormat) -> tuple[np.ndarray, TimeFormat]:
    if column.is_numeric:
        values = whole(column.values).cast(pa.float64(), safe=False).to_numpy(False)
        column.forbid(np.isinf(values), "is infinite. Correct it.")
    else:
        values = numbers(column, REMEDY)
    if learned.unit and not learned.dated:
        return values * learned.unit, learned
    unit = unix_unit(values)
    return values * (unit or SECOND), TimeFormat(dated=unit is not None, unit=unit or SECOND)


def _packed_format(column: Column, learned: TimeFormat) -> str | None:
    if not learned.dated:
        return None
    stated = column.table.date_format or learned.packed
    if stated in PACKED:
        values = _with_leading_zeros(sample_of(column))
        return stated if values.matches(rf"\d{{6,8}}{TIME_OF_DAY}").mean() > 0.5 else None
    fitting = packed_formats(column)
    if fitting[1:]:
        example = quoted(sample_of(column).cells[0].as_py())
        raise GraphmillError(
            f"{column.title}: dates such as {example} can be read in several ways. Say which with "
            f"`date_format` or --date-format: {' or '.join(fitting)}."
        )
    return fitting[0] if fitting else None


def _with_leading_zeros(column: Column) -> Column:
    """A program that took 050131 for a number has saved it as 50131."""
    cells = compute.replace_substring_regex(column.cells, r"^(\d{5}|\d{7})(\.0+)?$", r"0\1")
    return column.with_cells(compute.replace_substring_regex(cells, r"^(\d+)\.0+$", r"\1"))


def _distinct_dates(column: Column, order: str | None) -> tuple[np.ndarray, str | None]:
    """Each distinct cell is read once, as the first row that has it."""
    coded = column.cells.dictionary_encode()
    codes = coded.indices.to_numpy()
    firsts = np.unique(codes, return_index=True)[1]
    table = replace(column.table, rows=column.table.rows[firsts])
    days, order = read_dates(Column(table, column.name, coded.dictionary), REMEDY, order)
    return days[codes], order


def _microseconds(values: pa.Array) -> np.ndarray:
    zone = getattr(values.type, "tz", None)
    ticks = values.cast(pa.timestamp("us", zone), safe=values.type == TEXT).cast(pa.int64())
    return np.where(flags(ticks.is_null()), np.nan, ticks.fill_null(0).to_numpy())


def sample_of(column: Column) -> Column:
    """Distinct values from all over the column, other than those that stand for no value."""
    step = 1 + len(column.values) // JUDGED_VALUES
    some = column.with_cells(column.values[::step])
    distinct = some.with_cells(some.cells.unique())
    return distinct.with_cells(distinct.cells.filter(~distinct.matches(ABSENT)))
