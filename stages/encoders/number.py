"""The encoder of numeric columns."""

from typing import Self

import numpy as np

from ..io.numbers import Notation, parse_numbers, parse_with_notation
from ..io.table import Column
from .base import REMEDY, ScalarEncoder


class NumberEncoder(ScalarEncoder):
    """Scales numbers. The fields after `kind` record the training column's `Notation`."""

    kind: str = "number"
    decimal: str | None = None
    unit: str | None = None
    currency: str | None = None
    percent: bool | None = None

    @classmethod
    def fit(cls, column: Column, mask: np.ndarray) -> Self:
        values, notation = parse_with_notation(column, REMEDY)
        return cls.from_values(values[mask], **notation._asdict())

    @classmethod
    def is_constant(cls, column: Column, mask: np.ndarray) -> bool:
        return len(np.unique(parse_numbers(column, REMEDY)[mask])) <= 1

    def transform(self, column: Column) -> np.ndarray:
        notation = Notation(self.decimal, self.unit, self.currency, self.percent)
        return self.encode(parse_with_notation(column, REMEDY, notation)[0])
