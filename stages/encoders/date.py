"""The encoder of date columns."""

from typing import Self

import numpy as np

from ..io.dates import read_dates
from ..io.table import Column
from .base import REMEDY, ScalarEncoder

# The lengths of a year, a week and a day, in days.
PERIODS = (365.2425, 7, 1)


class DateEncoder(ScalarEncoder):
    """Encodes the day number, and the sine and cosine of its phase in each of the `PERIODS`.

    `order` is the order of day, month and year, if the training column revealed it. Without `utc`,
    time zones and fractions of a second are ignored.
    """

    kind: str = "date"
    order: str | None = None
    utc: bool = False

    @property
    def width(self) -> int:
        return super().width + 2 * len(PERIODS)

    @classmethod
    def fit(cls, column: Column, mask: np.ndarray) -> Self:
        days, order = read_dates(column, REMEDY)
        return cls.from_values(days[mask], order=order, utc=True)

    def transform(self, column: Column) -> np.ndarray:
        days, _ = read_dates(column, REMEDY, self.order, self.utc)
        angles = np.column_stack([2 * np.pi * (days / period % 1) for period in PERIODS])
        phases = np.nan_to_num(np.column_stack([np.sin(angles), np.cos(angles)]))
        return np.column_stack([self.encode(days), phases])
