"""Dates, as people write them. A time of day counts as it is written, whatever its zone."""

import numpy as np
import pyarrow as pa
from pyarrow import compute

from graphmill.tables.numbers import ABSENT
from graphmill.tables.table import Column, text

MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
YEAR = r"\d\d(?:\d\d)?"
DAY = (
    rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]{YEAR}"
    rf"|\d\d?[- ]{MONTH}[- ]{YEAR}|{MONTH} \d\d?,? \d{{4}}"
)
TIME = (
    r"(?:[T ]|, )(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,]\d+)?)?"
    r" ?(?P<half>[ap]m)? ?(?:Z|UTC|[+-]\d\d(?::?\d\d)?)?"
)
DATE = f"(?:{DAY})(?:{TIME})?"
# With a space for whatever stands between the parts.
FORMATS = (
    *("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y"),
    *("%d %b %Y", "%d %b %y", "%b %d %Y"),
)
SECONDS_A_DAY = 86_400
YEAR_1000 = -354_285  # in days. %Y takes two digits too, and %y is meant then.


def days(column: Column, remedy: str) -> np.ndarray:
    """(n,) float64: days since 1970, with NaN for no value."""
    present = ~column.matches(ABSENT)
    parts = compute.extract_regex(column.cells, f"(?is)^(?P<day>.*?)(?:{TIME})?$")
    spaced = compute.replace_substring_regex(parts.field("day"), r"[-/., ]+", " ")
    readings = [_read(spaced, form) for form in FORMATS]
    if column.table.date_format:
        stated = _read(parts.field("day"), column.table.date_format)
        # Another column may be in an order that leaves no doubt.
        readings = [stated, *readings[:1], *readings[5:]]
    gaps = [present & np.isnan(reading) for reading in readings]
    whole = [reading for reading, gap in zip(readings, gaps, strict=True) if not gap.any()]
    if not whole:
        column.refuse(min(gaps, key=np.sum), f"is not a date like the column's others. {remedy}")
    if not column.table.date_format:
        column.forbid(
            present & (whole[0] != whole[-1]),
            "may begin with the day or with the month. Say which with `date_format` or "
            "--date-format, such as '%d/%m/%Y'.",
        )
    return whole[0] + _seconds(parts) / SECONDS_A_DAY


def _read(cells: pa.Array, form: str) -> np.ndarray:
    stamps = compute.strptime(cells, form, "s", error_is_null=True)
    found = stamps.cast(pa.int64()).to_numpy(zero_copy_only=False) / SECONDS_A_DAY
    return np.where(found >= YEAR_1000, found, np.nan)


def _seconds(parts: pa.StructArray) -> np.ndarray:
    hour, minute, second = (
        compute.utf8_lpad(parts.field(name), 1, "0").cast(pa.int64()).to_numpy()
        for name in ("hour", "minute", "second")
    )
    half = compute.utf8_lower(parts.field("half"))
    am, pm = (compute.equal(half, text(h)).to_numpy(zero_copy_only=False) for h in ("am", "pm"))
    return 3600 * (np.where(am | pm, hour % 12, hour) + 12 * pm) + 60 * minute + second
