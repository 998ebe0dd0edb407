"""The TF-IDF encoder of text columns."""

from itertools import compress
from typing import Any, Self

import numpy as np
from pyarrow import compute
from scipy import sparse

from ..io.table import Column
from ..io.words import normalise_text, tokenise
from .terms import MAX_VOCABULARY, VocabularyEncoder, frequent_terms


class TextEncoder(VocabularyEncoder):
    """Weights each word by (1 + log count) · idf, and scales each row to unit length.

    `rarities` are the inverse document frequencies. With `normalised`, text is converted to the
    Unicode form NFC first. The last `n_added` words are scaled separately from the others.
    """

    kind: str = "text"
    words: list[str]
    rarities: list[float]
    normalised: bool = False
    n_added: int = 0

    @property
    def width(self) -> int:
        return len(self.words)

    @classmethod
    def from_column(cls, column: Column) -> Self:
        texts = tokenise(normalise_text(column.cells))
        words = compute.list_flatten(compute.ascii_split_whitespace(texts))
        words = words.filter(compute.not_equal(words, ""))
        vocabulary, n_cut = frequent_terms(words, MAX_VOCABULARY)
        if not vocabulary:
            return cls(words=[], rarities=[])
        rarities = _vectoriser(vocabulary).fit(texts.to_pylist()).idf_.tolist()
        return cls(words=vocabulary, rarities=rarities, normalised=True, n_cut=n_cut)

    def extended(self, refitted: Self) -> Self:
        is_new = ~np.isin(refitted.words, self.words)
        update = {
            "words": [*self.words, *compress(refitted.words, is_new)],
            "rarities": [*self.rarities, *compress(refitted.rarities, is_new)],
            "n_added": int(is_new.sum()),
        }
        return self.model_copy(update=update) if self.words else refitted

    def look_up(self, column: Column) -> sparse.csr_array:
        if not (len(column.values) and self.words):
            return sparse.csr_array((len(column.values), self.width))
        cells = normalise_text(column.cells) if self.normalised else column.cells
        texts = tokenise(cells).to_pylist()
        n_old = self.width - self.n_added
        blocks = []
        for part in (slice(n_old), slice(n_old, None)):
            if self.words[part]:
                vectoriser = _vectoriser(self.words[part])
                vectoriser.idf_ = np.array(self.rarities[part])
                blocks.append(sparse.csr_array(vectoriser.transform(texts)))
        return sparse.hstack(blocks, format="csr")


def _vectoriser(vocabulary: list[str]) -> Any:
    from sklearn.feature_extraction.text import TfidfVectorizer  # slow to import

    return TfidfVectorizer(analyzer=str.split, vocabulary=vocabulary, sublinear_tf=True)
