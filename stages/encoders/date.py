"""The encoder of date columns."""

from typing import Self

import numpy as np

from ..io.dates import MONTH_OF_YEAR, date_parts, read_dates
from ..io.periods import OPEN_END, PERIOD, YEAR
from ..io.table import Column
from ..io.times import distinct_sample
from .base import REMEDY, ScalarEncoder

# The lengths of a year, a week and a day, in days.
PERIODS = (365.2425, 7, 1)


class DateEncoder(ScalarEncoder):
    """Encodes the day number, and the sine and cosine of its phase in each of the `PERIODS`.

    `order` is the order of day, month and year, if the training column revealed it. Without `utc`,
    time zones and fractions of a second are ignored. `precision` is the days that a cell may span.
    Without it, an open end such as 9999-12-31 is a date, and not a missing value.
    """

    kind: str = "date"
    order: str | None = None
    utc: bool = False
    precision: float | None = None

    @property
    def width(self) -> int:
        return super().width + 2 * len(PERIODS)

    @classmethod
    def fit(cls, column: Column, mask: np.ndarray) -> Self:
        days, order = read_dates(column, REMEDY)
        days = np.where(days < OPEN_END, days, np.nan)
        sample = distinct_sample(column)
        periods = sample.cells.filter(sample.matches(f"{YEAR}|{MONTH_OF_YEAR}|{PERIOD}"))
        lengths = date_parts(sample.with_cells(periods), REMEDY)[0].lengths
        precision = float(lengths.max(initial=1))
        return cls.from_values(days[mask], order=order, utc=True, precision=precision)

    def transform(self, column: Column) -> np.ndarray:
        days, _ = read_dates(column, REMEDY, self.order, self.utc)
        if self.precision:
            days = np.where(days < OPEN_END, days, np.nan)
        angles = np.column_stack([2 * np.pi * (days / period % 1) for period in PERIODS])
        phases = np.nan_to_num(np.column_stack([np.sin(angles), np.cos(angles)]))
        return np.column_stack([self.encode(days), phases])
