"""Durations, and the unit of a temporal database's timestamps.

A timestamp is an integer number of ticks in a float64, so that a time plus a duration is exact. A
tick is a microsecond, counted from 1970, or a millionth of the unit if the times are plain numbers.
"""

import re
from typing import Annotated

from pydantic import AfterValidator

from ..errors import GraphmillError

SECOND = 1e6
DAY = 86_400 * SECOND
UNITS = {
    "s": SECOND,
    "min": 60 * SECOND,
    "h": 3600 * SECOND,
    "d": DAY,
    "w": 7 * DAY,
    "y": 365 * DAY,
}
DURATION = re.compile(rf"(?P<amount>\d{{1,15}}(?:\.\d+)?) ?(?P<unit>{'|'.join(UNITS)}|)")


def _check_duration(duration: str) -> str:
    if not DURATION.fullmatch(duration):
        raise ValueError(
            f"'{duration}' is not a duration, such as 90d. The units are {', '.join(UNITS)}"
        )
    return duration


Duration = Annotated[str, AfterValidator(_check_duration)]


def ticks(duration: str, dated: bool, key: str) -> float:
    """Convert a `Duration` to ticks. `dated` is whether times are dates; `key` is for errors."""
    parts = DURATION.fullmatch(duration)
    assert parts
    amount = float(parts["amount"])
    if amount and dated and not parts["unit"]:
        raise GraphmillError(f"`{key}: {duration}` needs a unit, as in {duration}d for days.")
    if amount and not dated and parts["unit"]:
        raise GraphmillError(
            f"`{key}: {duration}` has a unit, but the times are plain numbers and not dates. Give "
            "it in their own unit, without a letter. If they are dates, give their `date_format`."
        )
    return float(round(amount * UNITS.get(parts["unit"], SECOND)))
