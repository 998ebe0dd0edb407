"""Dates and times, as people write them."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import compute

from .numbers import ABSENT
from .table import TEXT, Column, flags, matching

WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
ORDINAL = r"\d\d?(?:st|nd|rd|th|\.)?"
YEAR = r"\d\d(?:\d\d)?"
DAY = "|".join(
    [
        r"\d{4}[-/.]\d\d?[-/.]\d\d?",
        rf"\d\d?[-/.]\d\d?[-/.]{YEAR}",
        rf"{ORDINAL}[-/ ]{MONTH},?[-/ ]{YEAR}",
        rf"{MONTH} {ORDINAL},? \d{{4}}",
        r"[12]\d{3}[-/](?:0[1-9]|1[0-2])",
        r"(?:0?[1-9]|1[0-2])[-/][12]\d{3}",
        rf"{MONTH}[- ]\d{{4}}",
    ]
)
TIME = (
    r"(?:T| +|, )(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    r"[ \x{202f}]?(?P<half>[ap]m)? ?(?P<zone>[a-z]{1,5})?"
    r" ?(?:(?P<sign>[+-])(?P<offset_hours>\d\d?)(?::?(?P<offset_minutes>\d\d))?)?"
)
DATE = f"{WEEKDAY}(?:{DAY})(?:{TIME})?"
# Orders of the parts, with a slash for whatever stands between them.
EVIDENT_ORDERS = ("%Y/%m/%d", "%d/%b/%Y", "%b/%d/%Y", "%Y/%m", "%m/%Y", "%b/%Y")
RIVAL_ORDERS = ("%d/%m/%Y", "%m/%d/%Y")
SHORT_YEAR_ORDERS = ("%d/%m/%y", "%m/%d/%y", "%d/%b/%y")
# Hours ahead of UTC. IST is left out, because it is Indian, Irish and Israeli time.
ZONES = {
    **dict.fromkeys(["z", "utc", "ut", "gmt", "wet"], 0),
    **dict.fromkeys(["cet", "mez", "west", "bst"], 1),
    **dict.fromkeys(["cest", "mesz", "eet", "sast"], 2),
    **dict.fromkeys(["eest", "msk"], 3),
    **dict.fromkeys(["hkt", "sgt", "awst"], 8),
    **dict.fromkeys(["jst", "kst"], 9),
    **{"aest": 10, "aedt": 11, "nzst": 12, "nzdt": 13},
}
# CST is also Chinese time, so it counts only among these.
AMERICAN_ZONES = {
    "edt": -4,
    "est": -5,
    "cdt": -5,
    "cst": -6,
    "mdt": -6,
    "mst": -7,
    "pdt": -7,
    "pst": -8,
}
SECONDS_A_DAY = 86_400
YEAR_1000 = -354_285  # in days. %Y takes two digits too, and %y is meant then.
# %y reads years up to 68 as of this century. From this year on, the last one is as likely.
DOUBTFUL_YEAR = 2040


class Dates(NamedTuple):
    """`days` (n,) float64 since 1970, and the `order` of day and month if cells settled it."""

    days: np.ndarray
    order: str | None


def days(column: Column, remedy: str) -> np.ndarray:
    """(n,) float64: days since 1970 in UTC, with NaN for no value."""
    return read_dates(column, remedy).days


def read_dates(column: Column, remedy: str, learned: str | None = None, utc: bool = True) -> Dates:
    """The `learned` order settles what is in doubt.

    Without `utc`, dates are read as encoders of format 1 expect: with no time zone, no fraction of
    a second, and any year of two digits last.
    """
    parts = compute.extract_regex(column.cells, f"(?is)^{WEEKDAY}(?P<day>.*?)(?:{TIME})?$")
    dates = _calendar_days(column, parts.field("day"), remedy, learned, short_years=not utc)
    seconds = _time_of_day(column, parts)
    if utc:
        fractions = compute.utf8_replace_slice(parts.field("fraction"), 0, 0, "0.")
        seconds = seconds + fractions.cast(pa.float64()).to_numpy() - _offsets(column, parts)
    return dates._replace(days=dates.days + seconds / SECONDS_A_DAY)


def _calendar_days(
    column: Column, written: pa.Array, remedy: str, learned: str | None, short_years: bool
) -> Dates:
    present = ~column.matches(ABSENT)
    slashed = _with_slashes(written)
    found = np.full(len(written), np.nan)
    if stated := column.table.date_format:
        found = _stated_days(column, written, stated, short_years)
    for order in EVIDENT_ORDERS:
        # A column may mix these, and a stated format may be meant for another column.
        if (present & np.isnan(found)).any():
            found = np.where(np.isnan(found), _read(slashed, order), found)
    rest = present & np.isnan(found)
    if not rest.any():
        return Dates(found, None)
    orders = () if stated else RIVAL_ORDERS + (SHORT_YEAR_ORDERS if short_years else ())
    readings = {order: np.where(rest, _read(slashed, order), found) for order in orders}
    gaps = {order: present & np.isnan(reading) for order, reading in readings.items()}
    fitting = [order for order in orders if not gaps[order].any()]
    if not fitting:
        unread = min(gaps.values(), key=np.sum, default=rest)
        if not stated:
            column.forbid(
                unread & matching(slashed, r"\d\d?/\w+/\d\d"),
                "has a year of two digits. Say where it stands with `date_format` or "
                "--date-format, such as '%d/%m/%y' or '%y-%m-%d'.",
            )
        column.refuse(unread, f"is not a date like the column's others. {remedy}")
    if learned in fitting:
        return Dates(readings[learned], learned)
    column.forbid(
        present & (readings[fitting[0]] != readings[fitting[-1]]),
        "may begin with the day or with the month. Say which with `date_format` or "
        "--date-format, such as '%d/%m/%Y'.",
    )
    return Dates(readings[fitting[0]], None if fitting[1:] else fitting[0])


def _with_slashes(written: pa.Array) -> pa.Array:
    shortened = compute.replace_substring_regex(
        written, r"(?i)(\d)(?:st|nd|rd|th)|(sep)t\b", r"\1\2"
    )
    divided = compute.replace_substring_regex(shortened, r"^(\d{4})(\d\d)(\d\d)$", r"\1/\2/\3")
    return compute.replace_substring_regex(divided, r"[-/., ]+", "/")


def _stated_days(column: Column, written: pa.Array, stated: str, short_years: bool) -> np.ndarray:
    # The time of day is read apart from the day.
    found = _read(written, re.sub(r"(?:T| +|, )%[HI]:%M.*", "", stated))
    if "%y" not in stated or np.isnan(found).all():
        return found
    known = ~np.isnan(found)
    moments = np.where(known, found, 0).astype("datetime64[D]")
    months = moments.astype("datetime64[M]")
    years = 1970 + months.astype(int) // 12
    latest = column.table.latest_year
    if latest is None:
        column.forbid(
            (years >= DOUBTFUL_YEAR) & (not short_years),
            "has a year of two digits, which may be of this century or the last. Give the latest "
            "year that the table can hold, with `latest_year` or --latest-year.",
        )
        return found
    centuries = (latest - years) // 100
    shift = (months + 1200 * centuries).astype("datetime64[D]") - months.astype("datetime64[D]")
    return found + shift.astype(float)


def _read(cells: pa.Array, form: str) -> np.ndarray:
    stamps = compute.strptime(cells, form, "s", error_is_null=True)
    found = stamps.cast(pa.int64()).to_numpy(zero_copy_only=False) / SECONDS_A_DAY
    return np.where(found >= YEAR_1000, found, np.nan)


def _integers(parts: pa.StructArray, name: str) -> np.ndarray:
    """0 where a cell lacks that part."""
    return compute.utf8_lpad(parts.field(name), 1, "0").cast(pa.int64()).to_numpy()


def _time_of_day(column: Column, parts: pa.StructArray) -> np.ndarray:
    """(n,) whole seconds."""
    hour, minute, second = (_integers(parts, name) for name in ("hour", "minute", "second"))
    column.forbid(
        (hour > 24) | (minute > 59) | (second > 60), "has no such time of day. Correct it."
    )
    am = matching(parts.field("half"), "am")
    pm = matching(parts.field("half"), "pm")
    return 3600 * (np.where(am | pm, hour % 12, hour) + 12 * pm) + 60 * minute + second


def _offsets(column: Column, parts: pa.StructArray) -> np.ndarray:
    """(n,) seconds ahead of UTC. An unknown zone is ignored only if all cells share it."""
    signs = np.where(matching(parts.field("sign"), "-"), -1, 1)
    offsets = signs * (
        3600 * _integers(parts, "offset_hours") + 60 * _integers(parts, "offset_minutes")
    )
    has_offset = ~matching(parts.field("sign"), "")
    has_time = ~matching(parts.field("hour"), "")
    zones = compute.utf8_lower(parts.field("zone"))
    names = set(zones.filter(has_time & ~has_offset).unique().to_pylist())
    hours = ZONES | AMERICAN_ZONES
    if not names <= {*AMERICAN_ZONES, "z", "utc", "gmt"}:
        del hours["cst"]
    places = compute.index_in(zones, pa.array(hours, TEXT))
    named = 3600 * pa.array(hours.values()).take(places).fill_null(0).to_numpy()
    offsets = np.where(has_offset, offsets, named)
    unplaced = has_time & ~has_offset & flags(places.is_null())
    if offsets.any() or len(names - hours.keys()) > 1:
        column.forbid(
            unplaced,
            "has no known time zone, and cannot be put in order with the cells in other zones. "
            "Give it an offset, such as +01:00.",
        )
    return offsets
