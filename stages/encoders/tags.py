"""The multi-hot encoder of columns that hold lists of tags."""

from typing import Self

from scipy import sparse

from ..io.lists import flatten_lists
from ..io.table import Column
from .terms import (
    MAX_VOCABULARY,
    VocabularyEncoder,
    extended_vocabulary,
    folded_terms,
    frequent_terms,
    multi_hot,
)


class TagsEncoder(VocabularyEncoder):
    kind: str = "tags"
    tags: list[str]

    @property
    def width(self) -> int:
        return len(self.tags)

    @classmethod
    def from_column(cls, column: Column) -> Self:
        tags, n_cut = frequent_terms(folded_terms(flatten_lists(column)[1]), MAX_VOCABULARY)
        return cls(tags=tags, n_cut=n_cut)

    def extended(self, refitted: Self) -> Self:
        tags = extended_vocabulary(self.tags, refitted.tags)
        return self.model_copy(update={"tags": tags})

    def look_up(self, column: Column) -> sparse.csr_array:
        return multi_hot(*flatten_lists(column), self.tags, len(column.values))
