"""The one-hot encoder of categorical columns."""

from typing import Self

import numpy as np
from scipy import sparse

from ..io.table import Column
from .terms import VocabularyEncoder, extended_vocabulary, folded_terms, frequent_terms, multi_hot

MAX_CATEGORIES = 1000


class CategoryEncoder(VocabularyEncoder):
    """The empty cell is a category, and a rare or new one is all zeros."""

    kind: str = "category"
    categories: list[str]

    @property
    def width(self) -> int:
        return len(self.categories)

    @classmethod
    def from_column(cls, column: Column) -> Self:
        categories, n_cut = frequent_terms(folded_terms(column), MAX_CATEGORIES)
        return cls(categories=categories, n_cut=n_cut)

    def extended(self, refitted: Self) -> Self:
        categories = extended_vocabulary(self.categories, refitted.categories)
        return self.model_copy(update={"categories": categories})

    def look_up(self, column: Column) -> sparse.csr_array:
        count = len(column.values)
        return multi_hot(np.arange(count), column, self.categories, count)
