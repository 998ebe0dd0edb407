"""The encoder of boolean columns, which scales 0 and 1 as numbers."""

from typing import Self

import numpy as np

from ..io.numbers import parse_booleans
from ..io.table import Column
from .base import REMEDY, ScalarEncoder


class BooleanEncoder(ScalarEncoder):
    kind: str = "boolean"

    @classmethod
    def fit(cls, column: Column, mask: np.ndarray) -> Self:
        return cls.from_values(parse_booleans(column, REMEDY)[mask])

    def transform(self, column: Column) -> np.ndarray:
        return self.encode(parse_booleans(column, REMEDY))
