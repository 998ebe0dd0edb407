"""The encoder of columns that hold numeric vectors, such as embeddings."""

from typing import Self

import numpy as np

from ..io.lists import parse_vectors
from ..io.table import Column
from .base import REMEDY, ColumnEncoder


class VectorEncoder(ColumnEncoder):
    """Standardises each component. With `lacks`, a last feature indicates missing vectors."""

    kind: str = "vector"
    means: list[float]
    scales: list[float]
    lacks: bool

    @property
    def width(self) -> int:
        return len(self.means) + self.lacks

    @classmethod
    def is_constant(cls, column: Column, mask: np.ndarray) -> bool:
        return False  # comparing long vectors as text would be slow

    @classmethod
    def fit(cls, column: Column, mask: np.ndarray) -> Self:
        from sklearn.preprocessing import StandardScaler  # slow to import

        matrix = parse_vectors(column, REMEDY)[mask]
        missing = np.isnan(matrix)
        if missing.all():
            return cls(means=[0] * matrix.shape[1], scales=[1] * matrix.shape[1], lacks=True)
        scaler = StandardScaler().fit(np.where(missing.all(axis=0), 0, matrix))
        lacks = bool(missing.all(axis=1).any())
        return cls(means=scaler.mean_.tolist(), scales=scaler.scale_.tolist(), lacks=lacks)

    def transform(self, column: Column) -> np.ndarray:
        matrix = parse_vectors(column, REMEDY, len(self.means))
        scaled = (matrix - np.array(self.means)) / np.array(self.scales)
        indicator = [np.isnan(matrix).all(axis=1)] if self.lacks else []
        return np.column_stack([np.nan_to_num(scaled), *indicator])
