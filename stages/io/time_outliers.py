"""Refusing placeholder and mistyped timestamps, which would stretch a history over centuries."""

import numpy as np

from ..settings.times import DAY
from .table import Column

YEAR_DAYS = 365
# Databases and spreadsheets write these dates for a missing one.
PLACEHOLDERS = np.array(["1753-01-01", "1899-12-30", "1900-01-01", "1970-01-01"], "datetime64[D]")
MIN_GAP_YEARS = 10
# Outliers have at most this many distinct days, or this fraction of all the distinct days.
MAX_DAYS = 3
MAX_FRACTION = 0.02


def refuse_outliers(
    column: Column, times: np.ndarray, stored: np.ndarray | None = None, early_years: float = 0
) -> None:
    """Name the rows whose (n,) times in ticks lie far from the others and from any `stored` times.

    A row that is less than `early_years` before the others passes, unless it has a placeholder.
    """
    history = times if stored is None else np.r_[times, stored[np.isfinite(stored)]]
    if not len(times) or np.ptp(history) < MIN_GAP_YEARS * YEAR_DAYS * DAY:
        return
    days = np.unique(np.floor(history / DAY))
    while n_early := _count_early_outliers(days, max(early_years, MIN_GAP_YEARS)):
        days = days[n_early:]
    while n_late := _count_early_outliers(-days[::-1], MIN_GAP_YEARS, has_placeholders=False):
        days = days[:-n_late]
    column.forbid(
        (times < days[0] * DAY) | (times >= (days[-1] + 1) * DAY),
        "is far from the other rows, which run from {} to {}, so it is a placeholder or a typing "
        "error. Correct it, or remove the row.".format(*days[[0, -1]].astype("datetime64[D]")),
    )


def _count_early_outliers(days: np.ndarray, years: float, has_placeholders: bool = True) -> int:
    """Count the first of the ascending days that a long gap separates from all the others."""
    gaps = np.diff(days)
    counts = np.arange(1, len(days) // 2)[: max(MAX_DAYS, int(MAX_FRACTION * len(days)))]
    # The days before a gap are sparse early history, and no outliers, if they are spread out too.
    limits = np.maximum(days[-1] - days[counts], 3 * (days[counts - 1] - days[0]))
    is_far = gaps[counts - 1] > limits.clip(min=years * YEAR_DAYS)
    if has_placeholders:  # a time zone may have moved one by a day
        is_placeholder = abs(days[counts - 1, None] - PLACEHOLDERS.astype(float)).min(axis=1) <= 1
        is_far |= is_placeholder & (gaps[counts - 1] > MIN_GAP_YEARS * YEAR_DAYS)
    return int(counts[is_far].max(initial=0))
