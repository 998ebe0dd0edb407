"""The precision of timestamps: the period that each cell stands for, in its own time zone.

A row that is dated 2023-03 may be from any moment of March, or may summarise all of it. So it is
known only when that period ends.
"""

from typing import NamedTuple

import numpy as np

from ..settings.times import DAY, HOUR, UNITS
from .dates import zone_offsets
from .periods import add_months, day_of_month
from .times import SAMPLE_SIZE, Timestamps

# A pattern must hold for this fraction of the cells, and for this many distinct ones.
MAJORITY = 0.9
MIN_DISTINCT = 6
MIN_MONTHS = 2


class Precision(NamedTuple):
    """The periods that a column's cells stand for, besides any that their text spells out.

    midnights: the local times of day that mark a cell as a date, in ticks
    days, months: the length of the periods, if the dates are always the first day of one
    step:      the ticks to which the other cells are rounded down, such as an hour
    """

    midnights: tuple[float, ...] = (0.0,)
    days: int = 1
    months: int = 0
    step: float = 0.0

    @property
    def length(self) -> float:
        """The approximate length of a date's period, in ticks."""
        return self.months * UNITS["mo"] or self.days * DAY


def infer_precision(timestamps: Timestamps) -> Precision:
    rows = slice(None, None, 1 + len(timestamps.times) // (4 * SAMPLE_SIZE))
    offsets = np.broadcast_to(timestamps.offsets, len(timestamps.times))[rows]
    local = timestamps.times[rows] + offsets
    is_utc = bool(timestamps.time_format.zoned) and not offsets.any()
    midnights = _midnights(local, is_utc)
    is_date = np.isin(local % DAY, midnights)
    if is_date.mean() < MAJORITY:
        return Precision(midnights, step=_step(np.unique(local[~is_date])))
    days = np.unique(np.round(local[is_date] / DAY))
    firsts = days[day_of_month(days) == 1].astype("datetime64[D]").astype("datetime64[M]")
    if len(firsts) >= max(MIN_MONTHS, 0.75 * len(days)):
        return Precision(
            midnights, months=int(np.gcd.reduce(np.diff(firsts).astype(int), initial=12))
        )
    # Races are on Sundays too, but unlike weekly totals they skip most weeks.
    gaps = np.diff(days)
    if len(days) >= MIN_DISTINCT and (gap := np.median(gaps)) in (7, 14, 28):
        is_periodic = np.bincount((days % gap).astype(int)).max() >= MAJORITY * len(days)
        if is_periodic and (gaps == gap).mean() >= 2 / 3:
            return Precision(midnights, days=int(gap))
    return Precision(midnights)


def period_ends(timestamps: Timestamps, precision: Precision) -> np.ndarray:
    """Return the (n,) last tick of each cell's period."""
    times, time_format, offsets, spelled = timestamps
    local = times + offsets
    is_date = np.isin(local % DAY, precision.midnights) | (spelled > 0)
    ends = times + max(precision.step, 1)
    lengths = np.full(is_date.sum(), precision.days * DAY)
    if precision.months:
        days = np.round(local[is_date] / DAY)
        is_first = day_of_month(days) == 1
        lengths[is_first] = (add_months(days, precision.months) - days)[is_first] * DAY
    lengths = np.maximum(lengths, np.broadcast_to(spelled, len(times))[is_date])
    if time_format.zone and np.any(offsets):  # the clocks may change within the period
        bounds = (local[is_date], local[is_date] + lengths)
        before, after = (zone_offsets(bound / UNITS["s"], time_format.zone) for bound in bounds)
        lengths += (before - after) * UNITS["s"]
    ends[is_date] = times[is_date] + lengths
    return ends - 1


def _midnights(local: np.ndarray, is_utc: bool) -> tuple[float, ...]:
    clock, counts = np.unique(local % DAY, return_counts=True)
    # Dates that were converted to UTC share one time of day, give or take daylight saving time.
    commonest = clock[counts.argmax()]
    is_near = np.isin((clock - commonest) % DAY, (0, HOUR, DAY - HOUR))
    is_converted = is_utc and not commonest % (HOUR / 4) and len(np.unique(local)) >= MIN_DISTINCT
    if is_converted and counts[is_near].sum() >= MAJORITY * len(local):
        return tuple(sorted({0.0, *clock[is_near].tolist()}))
    # Among hourly readings, midnight is an hour like any other.
    is_ordinary = counts[clock == 0].sum() <= 2 * counts[clock > 0].max(initial=0)
    return () if is_ordinary and _step(np.unique(local)) else (0.0,)


def _step(distinct: np.ndarray) -> float:
    steps = (HOUR, HOUR / 2, HOUR / 4, HOUR / 6, HOUR / 12, UNITS["min"])
    has_evidence = len(distinct) >= MIN_DISTINCT
    return next((step for step in steps if has_evidence and not (distinct % step).any()), 0.0)
