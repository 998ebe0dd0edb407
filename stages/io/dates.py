"""A parser for dates and times of day in ISO and common local formats."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import compute

from ..errors import GraphmillError
from .arrays import TEXT, contiguous, full_match, to_mask
from .numbers import MISSING
from .periods import DAY_NUMBER, DAY_NUMBER_OF_1970, PERIOD, add_months, day_of_month, period_bounds
from .table import Column
from .typed import UNITS_PER_SECOND

WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
ORDINAL = r"\d\d?(?:st|nd|rd|th|\.)?"
YEAR = r"\d\d(?:\d\d)?"
MONTH_OF_YEAR = (
    rf"[12]\d{{3}}[-/](?:0[1-9]|1[0-2])|(?:0?[1-9]|1[0-2])[-/][12]\d{{3}}|{MONTH}[- ]\d{{4}}"
)
CALENDAR_DAY = "|".join(
    [
        r"\d{4}[-/.]\d\d?[-/.]\d\d?",
        rf"\d\d?[-/.]\d\d?[-/.]{YEAR}",
        rf"{ORDINAL}[-/ ]{MONTH},?[-/ ]{YEAR}",
        rf"{MONTH} {ORDINAL},? \d{{4}}",
        MONTH_OF_YEAR,
        PERIOD,
    ]
)
TIME = (
    r"(?:T| +|, )(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    r"[ \x{202f}]?(?P<am_pm>[ap]m)? ?(?P<zone>[a-z]{1,5})?"
    r" ?(?:(?P<sign>[+-])(?P<offset_hours>\d\d?)(?::?(?P<offset_minutes>\d\d))?)?"
)
DATE = f"{WEEKDAY}(?:{CALENDAR_DAY})(?:{TIME})?"
ISO_ZONE = r"Z|[+-]\d\d(?::?\d\d)?"
ISO_DATE = rf"[1-9]\d{{3}}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(\.\d{{1,9}})?)?({ISO_ZONE})?)?"
# These strptime formats are tried after each separator has been replaced by a slash.
UNAMBIGUOUS_FORMATS = ("%Y/%m/%d", "%d/%b/%Y", "%b/%d/%Y", "%Y/%m", "%m/%Y", "%b/%Y")
AMBIGUOUS_FORMATS = ("%d/%m/%Y", "%m/%d/%Y")
SHORT_YEAR_FORMATS = ("%d/%m/%y", "%m/%d/%y", "%d/%b/%y")
# UTC offsets in hours. IST is omitted, because it can be Indian, Irish or Israeli time.
ZONES = {
    **dict.fromkeys(["z", "utc", "ut", "gmt", "wet"], 0),
    **dict.fromkeys(["cet", "mez", "west", "bst"], 1),
    **dict.fromkeys(["cest", "mesz", "eet", "sast"], 2),
    **dict.fromkeys(["eest", "msk"], 3),
    **dict.fromkeys(["hkt", "sgt", "awst"], 8),
    **dict.fromkeys(["jst", "kst"], 9),
    **{"aest": 10, "aedt": 11, "nzst": 12, "nzdt": 13},
}
# CST can also be Chinese time, so it is accepted only if the other zones are American or UTC.
US_ZONES = {"edt": -4, "est": -5, "cdt": -5, "cst": -6, "mdt": -6, "mst": -7, "pdt": -7, "pst": -8}
SECONDS_PER_DAY = 86_400
YEAR_1000 = -354_285  # In days since 1970. An earlier result means that %Y matched a short year.
# %y reads 00 to 68 as 2000 to 2068. From this year on, the previous century is equally likely.
FIRST_AMBIGUOUS_YEAR = 2040
# This many dates with a day of at most 12, and none with a later one, are no coincidence.
MIN_SWAPPED_DATES = 8
NO_ZONE = (
    "has no known time zone, so it cannot be compared with the times that have one. Say which "
    "zone it is in, as in `zone: UTC` or `zone: Europe/Paris`."
)

# (n,) days since 1970, and the day-month order as a strptime format, if the cells determine it.
Dates = tuple[np.ndarray, str | None]


class DateParts(NamedTuple):
    """The parts of n cells, each an (n,) array.

    days:    the local date in days since 1970, or NaN for a missing value
    seconds: the local time of day
    offsets: the seconds ahead of UTC, or NaN for a cell without a known zone
    lengths: the days that the cell spans, such as 31 for 2023-03, or 0 with a time of day
    """

    days: np.ndarray
    seconds: np.ndarray
    offsets: np.ndarray
    lengths: np.ndarray


def parse_days(column: Column, remedy: str) -> np.ndarray:
    """Parse dates into (n,) float64 days since 1970 in UTC, with NaN for a missing value."""
    return read_dates(column, remedy)[0]


def read_dates(column: Column, remedy: str, order: str | None = None, utc: bool = True) -> Dates:
    """Parse dates. `order` is the day-month order of the training data, and resolves ambiguity.

    `remedy` ends the message about an invalid cell. `utc=False` is for encoders of storage format
    1: it ignores time zones and fractional seconds, and expects a two-digit year to come last.
    """
    if utc and (timestamps := _local_and_utc_timestamps(column)):
        local, instants = timestamps
        if column.table.zone and not instants.type.tz:
            instants = _assume_zone(local, column.table.zone)
        return _timestamp_days(local, instants), None
    (days, seconds, offsets, lengths), order = date_parts(column, remedy, order, utc)
    if zone := utc and column.table.zone:
        local = np.nan_to_num(days * SECONDS_PER_DAY + seconds)
        offsets = np.where(np.isnan(offsets), zone_offsets(local, zone), offsets)
    elif np.nan_to_num(offsets).any():
        column.forbid(np.isnan(offsets) & (lengths == 0), NO_ZONE)
    return days + (seconds - np.nan_to_num(offsets)) / SECONDS_PER_DAY, order


def date_parts(
    column: Column, remedy: str, order: str | None = None, utc: bool = True
) -> tuple[DateParts, str | None]:
    """Parse dates in any format into their parts. The arguments are those of `read_dates`."""
    # Each distinct cell is parsed once. A message names the first row that holds it.
    distinct, codes = column.factorised
    first_rows = np.empty(len(distinct), np.int64)
    first_rows[codes[::-1]] = np.arange(len(codes))[::-1]
    column = Column(
        replace(column.table, rows=column.table.rows[first_rows]), column.name, distinct
    )
    groups = compute.extract_regex(distinct, f"(?is)^{WEEKDAY}(?P<day>.*?)(?:{TIME})?$")
    texts = groups.field("day")
    is_number = full_match(distinct, DAY_NUMBER) & ("%y" not in (column.table.date_format or ""))
    days, lengths = period_bounds(texts)
    numbers = distinct.filter(is_number).cast(pa.float64()).to_numpy() - DAY_NUMBER_OF_1970
    seconds = _seconds_since_midnight(column, groups).astype(float)
    days[is_number], seconds[is_number] = np.divmod(
        (numbers * SECONDS_PER_DAY).round(), SECONDS_PER_DAY
    )
    days, order = _calendar_days(column, texts, days, remedy, order, short_years=not utc)
    is_month = full_match(texts, MONTH_OF_YEAR)
    lengths[is_month] = add_months(days[is_month], 1) - days[is_month]
    is_date = full_match(groups.field("hour"), "") & (seconds == 0)
    offsets = np.full(len(days), np.nan)
    if utc:
        fractions = compute.utf8_replace_slice(groups.field("fraction"), 0, 0, "0.")
        seconds += fractions.cast(pa.float64()).to_numpy()
        offsets = _utc_offsets(column, groups)
    parts = (days, seconds, offsets, np.fmax(lengths, is_date))
    return DateParts(*(part[codes] for part in parts)), order


def zone_offsets(local_seconds: np.ndarray, zone: str) -> np.ndarray:
    """Return a zone's seconds ahead of UTC at (n,) local times, given in seconds since 1970."""
    seconds = local_seconds.astype(np.int64)
    instants = _assume_zone(pa.array(seconds, pa.timestamp("s")), zone)
    return seconds - instants.cast(pa.int64()).to_numpy()


def _assume_zone(local: pa.Array, zone: str) -> pa.Array:
    try:
        # An hour that occurs twice counts as the later one, which cannot leak.
        return compute.assume_timezone(local, zone, ambiguous="latest", nonexistent="latest")
    except pa.ArrowInvalid:
        raise GraphmillError(
            f"`zone`: {zone!r} is not a time zone, such as UTC, Europe/Paris or +01:00."
        ) from None


def _local_and_utc_timestamps(column: Column) -> tuple[pa.Array, pa.Array] | None:
    """Convert typed dates or uniform ISO text without the general parser, or else return None."""
    if column.is_temporal:
        values = contiguous(column.values)
        if pa.types.is_date(values.type):
            values = values.cast(pa.timestamp("ms"))
        return compute.local_timestamp(values), values
    empty = column.empty
    if column.table.date_format or empty.all() or not column.matches(f"|{ISO_DATE}").all():
        return None
    cells = compute.if_else(empty, None, column.cells) if empty.any() else column.cells
    fraction, zone = re.findall(ISO_DATE, cells[empty.argmin()].as_py(), re.IGNORECASE)[0]
    unit = "ns" if len(fraction) > len(".123456") else "us"
    with suppress(pa.ArrowInvalid):
        instants = cells.cast(pa.timestamp(unit, "UTC" if zone else None))
        if not zone:
            return instants, instants
        zones = compute.utf8_slice_codeunits(cells, -len(zone)).unique().drop_null()
        if full_match(zones, ISO_ZONE).all():
            local = compute.utf8_slice_codeunits(cells, 0, -len(zone))
            return local.cast(pa.timestamp(unit)), instants
    return None


def _timestamp_days(local: pa.Array, instants: pa.Array) -> np.ndarray:
    """Return days since 1970 in UTC, with the same rounding as the general parser."""
    per_second = UNITS_PER_SECOND[local.type.unit]
    ticks, utc_ticks = (t.cast(pa.int64()).fill_null(0).to_numpy() for t in (local, instants))
    seconds, fractions = np.divmod(ticks, per_second)
    dates, seconds = np.divmod(seconds, SECONDS_PER_DAY)
    seconds = seconds + fractions / per_second - (ticks - utc_ticks) // per_second
    return np.where(to_mask(local.is_null()), np.nan, dates + seconds / SECONDS_PER_DAY)


def _calendar_days(
    column: Column,
    texts: pa.Array,
    days: np.ndarray,
    remedy: str,
    order: str | None,
    short_years: bool,
) -> Dates:
    """Parse `texts`, the cells without their weekday and time of day, wherever `days` is NaN."""
    present = ~column.matches(MISSING)
    slashed = compute.replace_substring_regex(texts, r"(?i)(\d)(?:st|nd|rd|th)|(sep)t\b", r"\1\2")
    slashed = compute.replace_substring_regex(slashed, r"^(\d{4})(\d\d)(\d\d)$", r"\1/\2/\3")
    slashed = compute.replace_substring_regex(slashed, r"[-/., ]+", "/")
    if date_format := column.table.date_format:
        days = np.where(
            np.isnan(days), _days_in_format(column, texts, date_format, short_years), days
        )
    for form in UNAMBIGUOUS_FORMATS:
        # A column may mix these formats, and `date_format` may be meant for another column.
        if (present & np.isnan(days)).any():
            days = np.where(np.isnan(days), _strptime(slashed, form), days)
    is_unparsed = present & np.isnan(days)
    if not is_unparsed.any():
        return days, None
    forms = () if date_format else AMBIGUOUS_FORMATS + (SHORT_YEAR_FORMATS if short_years else ())
    attempts = {form: np.where(is_unparsed, _strptime(slashed, form), days) for form in forms}
    failures = {form: present & np.isnan(attempt) for form, attempt in attempts.items()}
    valid = [form for form in forms if not failures[form].any()]
    if not valid:
        invalid = min(failures.values(), key=np.sum, default=is_unparsed)
        if not date_format:
            column.forbid(
                invalid & full_match(slashed, r"\d\d?/\w+/\d\d"),
                "has a year of two digits. Give its position with "
                + _format_choices(texts.filter(invalid), (*SHORT_YEAR_FORMATS[:2], "%y/%m/%d")),
            )
        column.refuse(invalid, f"is not a date in the column's format. {remedy}")
    if len(valid) == 1 and not short_years:
        return _with_swaps_undone(attempts[valid[0]], present & ~is_unparsed), valid[0]
    if order in valid:
        return attempts[order], order
    column.forbid(
        present & (attempts[valid[0]] != attempts[valid[-1]]),
        "may begin with the day or with the month. Set `date_format`, as in "
        + _format_choices(texts.filter(is_unparsed), AMBIGUOUS_FORMATS),
    )
    return attempts[valid[0]], None if valid[1:] else valid[0]


def _format_choices(texts: pa.Array, forms: tuple[str, ...]) -> str:
    """Spell formats as settings that can be pasted, with the separator of the first text."""
    first = texts[0].as_py()
    separator = next(iter(re.findall(r"\W+", first)), "/")
    month = "%b" if re.search("[a-z]{3}", first, re.IGNORECASE) else "%m"
    spelled = (form.replace("/", separator).replace("%m", month) for form in forms)
    return " or ".join(f"`date_format: {form}`" for form in spelled) + "."


def _with_swaps_undone(days: np.ndarray, is_converted: np.ndarray) -> np.ndarray:
    """Repair a column that passed through a spreadsheet with the other order of day and month.

    It converted 03/04/2023 with the two swapped, and left 25/04/2023 as text.
    """
    converted = days[is_converted]
    day = day_of_month(converted)
    are_texts_late = (day_of_month(days[~is_converted & ~np.isnan(days)]) > 12).all()
    if len(converted) >= MIN_SWAPPED_DATES and (day <= 12).all() and are_texts_late:
        month = 1 + converted.astype("datetime64[D]").astype("datetime64[M]").astype(int) % 12
        days[is_converted] = add_months(converted, day - month) + month - day
    return days


def _days_in_format(column: Column, texts: pa.Array, form: str, short_years: bool) -> np.ndarray:
    """Parse dates by the user's `date_format`, and put two-digit years in the right century."""
    # The time of day is parsed separately.
    days = _strptime(texts, re.sub(r"(?:T| +|, )%[HI]:%M.*", "", form))
    if "%y" not in form or np.isnan(days).all():
        return days
    months = np.nan_to_num(days).astype("datetime64[D]").astype("datetime64[M]")
    years = 1970 + months.astype(int) // 12
    if column.table.latest_year is None:
        column.forbid(
            (years >= FIRST_AMBIGUOUS_YEAR) & (not short_years),
            "has a year of two digits, which may be in this century or the last. Give the latest "
            "year that the table can hold, as in `latest_year: 2039`.",
        )
        return days
    centuries = (column.table.latest_year - years) // 100
    shift = (months + 1200 * centuries).astype("datetime64[D]") - months.astype("datetime64[D]")
    return days + shift.astype(float)


def _strptime(cells: pa.Array, form: str) -> np.ndarray:
    """Return (n,) days since 1970, with NaN where a cell does not match the format."""
    timestamps = compute.strptime(cells, form, "s", error_is_null=True)
    days = timestamps.cast(pa.int64()).to_numpy(zero_copy_only=False) / SECONDS_PER_DAY
    return np.where(days >= YEAR_1000, days, np.nan)


def _integer_fields(groups: pa.StructArray, *names: str) -> list[np.ndarray]:
    """Return the named regex groups as integers, with 0 where a cell lacks the group."""
    return [compute.utf8_lpad(groups.field(n), 1, "0").cast(pa.int64()).to_numpy() for n in names]


def _seconds_since_midnight(column: Column, groups: pa.StructArray) -> np.ndarray:
    hour, minute, second = _integer_fields(groups, "hour", "minute", "second")
    invalid = (hour > 24) | (minute > 59) | (second > 60)
    column.forbid(invalid, "has an invalid time of day. Correct it.")
    am, pm = (full_match(groups.field("am_pm"), suffix) for suffix in ("am", "pm"))
    return 3600 * (np.where(am | pm, hour % 12, hour) + 12 * pm) + 60 * minute + second


def _utc_offsets(column: Column, groups: pa.StructArray) -> np.ndarray:
    """Return (n,) seconds ahead of UTC, with NaN for a cell that has no known zone."""
    hours, minutes = _integer_fields(groups, "offset_hours", "offset_minutes")
    offsets = np.where(full_match(groups.field("sign"), "-"), -1, 1) * (3600 * hours + 60 * minutes)
    has_offset = ~full_match(groups.field("sign"), "")
    needs_zone = ~full_match(groups.field("hour"), "") & ~has_offset
    zones = compute.utf8_lower(groups.field("zone"))
    names = set(zones.filter(needs_zone).unique().to_pylist())
    zone_hours = ZONES | US_ZONES
    if not names <= {*US_ZONES, "z", "utc", "gmt"}:
        del zone_hours["cst"]
    indices = compute.index_in(zones, pa.array(zone_hours, TEXT))
    named_hours = pa.array(zone_hours.values(), pa.float64()).take(indices).to_numpy(False)
    offsets = np.where(has_offset, offsets, 3600 * named_hours)
    if len(names - zone_hours.keys()) > 1:
        column.forbid(
            needs_zone & np.isnan(offsets),
            "has no known time zone, so it cannot be compared with the cells in other zones. "
            "Give it a UTC offset, such as +01:00.",
        )
    return offsets
