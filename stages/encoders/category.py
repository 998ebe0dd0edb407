"""The one-hot encoder of categorical columns."""

from typing import Self

import numpy as np
from scipy import sparse

from ..io.table import Column
from .terms import VocabularyEncoder, folded_terms, frequent_terms, multi_hot

MAX_CATEGORIES = 1000


class CategoryEncoder(VocabularyEncoder):
    """Ignores letter case. The empty cell is a category, and a rare or new one is all zeros."""

    kind: str = "category"
    categories: list[str]

    @property
    def width(self) -> int:
        return len(self.categories)

    @classmethod
    def from_column(cls, column: Column) -> Self:
        return cls(categories=frequent_terms(folded_terms(column), MAX_CATEGORIES))

    def look_up(self, column: Column) -> sparse.csr_array:
        count = len(column.values)
        return multi_hot(np.arange(count), column, self.categories, count)
