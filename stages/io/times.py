"""Conversion between a timestamp column and ticks, the time unit of `settings.times`."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import compute

from ..errors import GraphmillError
from ..settings.times import DAY, SECOND
from .dates import read_dates
from .numbers import MISSING, NUMBER, parse_numbers
from .table import TEXT, Column, contiguous, quoted, to_mask

REMEDY = "A time must be a date or a number. Correct it."
# Numbers in this range of seconds, from 1973 to 2096, are read as Unix times.
UNIX_SECONDS = (1e8, 4e9)
UNIX_UNITS = (SECOND, SECOND / 1e3, SECOND / 1e6, SECOND / 1e9)
YY, YYYY, MM, DD = r"\d\d", r"(?:19|20)\d\d", "(?:0[1-9]|1[0-2])", r"(?:0[1-9]|[12]\d|3[01])"
# A packed date has digits only, such as 20240131. This maps each format to its pattern.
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
SAMPLE_SIZE = 5000


class TimeFormat(NamedTuple):
    """The format of a timestamp column, which is stored so that new rows are parsed the same way.

    dated:  True for dates and Unix times, and False for numbers in an arbitrary unit
    unit:   the ticks per unit, if the column holds numbers
    packed: the key of `PACKED`, if the dates have digits only
    order:  the day-month order, if the cells determine it
    """

    dated: bool = True
    unit: float | None = None
    packed: str | None = None
    order: str | None = None


def read_times(column: Column, training: TimeFormat | None = None) -> tuple[np.ndarray, TimeFormat]:
    """Parse timestamps into (n,) float64 ticks. `training` is the training data's format."""
    if training in column.cache.times:
        return column.cache.times[training]
    times, time_format = _parse_times(column, training or TimeFormat())
    column.forbid(np.isnan(times), "holds no time. Fill it in, or remove the row.")
    if training and len(times) and time_format.dated != training.dated:
        kind = "a date" if training.dated else "a plain number"
        column.refuse(np.ones(len(times), bool), f"is not {kind}, as the model's times are.")
    return column.cache.times.setdefault(training, (times.round(), time_format))


def compact_date_formats(column: Column) -> list[str]:
    """Return the formats in `PACKED` that match every value in a sample of the column."""
    sample = _restore_leading_zeros(distinct_sample(column))
    if not len(sample.cells):
        return []
    return [form for form, digits in PACKED.items() if sample.matches(digits + TIME_OF_DAY).all()]


def unix_unit(values: np.ndarray) -> float | None:
    """Return the ticks per unit if the numbers are plausible Unix times in s, ms, µs or ns."""
    low, high = (SECOND * bound for bound in UNIX_SECONDS)
    median = np.nanmedian(values)
    return next((unit for unit in UNIX_UNITS if low <= median * unit <= high), None)


def time_column(times: np.ndarray, dated: bool) -> pa.Array:
    """Convert ticks to an output column of dates, timestamps or plain numbers."""
    if not dated:
        values = times / SECOND
        return pa.array(values if (values % 1).any() else values.astype(np.int64))
    timestamps = times.astype(np.int64).astype("datetime64[us]")
    unit = "us" if (times % SECOND).any() else "s" if (times % DAY).any() else "D"
    return pa.array(timestamps.astype(f"datetime64[{unit}]"))


def format_time(time: float, dated: bool) -> str:
    """Format a time in ticks for a message."""
    return time_column(np.array([time]), dated).cast(TEXT)[0].as_py()


def distinct_sample(column: Column) -> Column:
    """Return the distinct non-missing values among evenly spaced rows of a column."""
    sample = column.sample(SAMPLE_SIZE)
    distinct = sample.with_cells(sample.cells.unique())
    return distinct.with_cells(distinct.cells.filter(~distinct.matches(MISSING)))


def _parse_times(column: Column, training: TimeFormat) -> tuple[np.ndarray, TimeFormat]:
    if column.is_temporal:
        zone = getattr(column.values.type, "tz", None)
        return _to_ticks(contiguous(column.values), zone), TimeFormat()
    sample = distinct_sample(column)
    if not len(sample.cells):
        return np.full(len(column.values), np.nan), training
    if packed := _choose_packed_format(sample, training):
        column = _restore_leading_zeros(column)
        column = replace(column, table=replace(column.table, date_format=packed))
    elif sample.matches(NUMBER).mean() > 0.5 and sample.matches(r"\d+\.\d+\.\d+").mean() < 0.5:
        return _parse_numeric_times(column, training)
    elif not column.table.date_format:
        for zone in (None, "UTC"):  # Arrow parses ISO text if no cell, or every cell, has a zone.
            with suppress(pa.ArrowInvalid):
                _to_ticks(sample.cells, zone)  # A cast that fails is slow, so try the sample first.
                return _to_ticks(column.cells, zone), TimeFormat()
    # Each distinct cell is parsed once. A message names the first row that holds it.
    distinct, codes = column.factorised
    table = replace(column.table, rows=column.table.rows[np.unique(codes, return_index=True)[1]])
    days, order = read_dates(Column(table, column.name, distinct), REMEDY, training.order)
    return days[codes] * DAY, TimeFormat(packed=packed, order=order)


def _parse_numeric_times(column: Column, training: TimeFormat) -> tuple[np.ndarray, TimeFormat]:
    if column.is_numeric:
        values = contiguous(column.values).cast(pa.float64(), safe=False).to_numpy(False)
        column.forbid(np.isinf(values), "is infinite. Correct it.")
    else:
        values = parse_numbers(column, REMEDY)
    if training.unit and not training.dated:
        return values * training.unit, training
    unit = unix_unit(values)
    return values * (unit or SECOND), TimeFormat(dated=unit is not None, unit=unit or SECOND)


def _choose_packed_format(sample: Column, training: TimeFormat) -> str | None:
    if not training.dated:
        return None
    form = sample.table.date_format or training.packed
    if form in PACKED:
        is_packed = _restore_leading_zeros(sample).matches(rf"\d{{6,8}}{TIME_OF_DAY}")
        return form if is_packed.mean() > 0.5 else None
    candidates = compact_date_formats(sample)
    if len(candidates) > 1:
        raise GraphmillError(
            f"{sample.title}: dates such as {quoted(sample.cells[0].as_py())} can be read in "
            f"several ways. Say which with `date_format`: {' or '.join(candidates)}."
        )
    return candidates[0] if candidates else None


def _restore_leading_zeros(column: Column) -> Column:
    """Repair packed dates that were saved as numbers, such as 050131 as 50131 or 50131.0."""
    cells = compute.replace_substring_regex(column.cells, r"^(\d{5}|\d{7})(\.0+)?$", r"0\1")
    return column.with_cells(compute.replace_substring_regex(cells, r"^(\d+)\.0+$", r"\1"))


def _to_ticks(values: pa.Array, zone: str | None) -> np.ndarray:
    """Convert typed dates or ISO text to (n,) float64 microseconds, with NaN for a null."""
    timestamps = values.cast(pa.timestamp("us", zone), safe=values.type == TEXT)
    exact = timestamps.cast(pa.int64()).fill_null(0).to_numpy()
    ticks = np.where(to_mask(timestamps.is_null()), np.nan, exact)
    # float64 cannot hold every microsecond after the year 2255. Rounding down keeps the usual
    # "no end" value, 9999-12-31 23:59:59.999999, from moving into the year 10000.
    if exact.max(initial=0) > 2**53:
        return np.where(exact.astype(float).astype(np.int64) > exact, np.nextafter(ticks, 0), ticks)
    return ticks
