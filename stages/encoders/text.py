"""The TF-IDF encoder of text columns."""

from itertools import compress
from typing import Self

import numpy as np
import pyarrow as pa
from pyarrow import compute
from scipy import sparse

from ..io.arrays import dictionary_encoded
from ..io.table import Column
from ..io.words import normalise_text, tokenise
from .base import sorted_csr
from .terms import MAX_VOCABULARY, VocabularyEncoder, frequent_terms, term_positions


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
        n_texts = np.bincount(_word_counts(texts, vocabulary)[1], minlength=len(vocabulary))
        rarities = (np.log((len(texts) + 1) / (n_texts + 1)) + 1).tolist()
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
        rows, words, counts = _word_counts(tokenise(cells), self.words)
        weights = (1 + np.log(counts)) * np.fromiter(self.rarities, float, self.width)[words]
        groups = 2 * rows + (words >= self.width - self.n_added)
        weights /= np.sqrt(np.bincount(groups, weights**2))[groups]
        return sorted_csr(weights, rows, words, (len(cells), self.width))


def _word_counts(texts: pa.Array, vocabulary: list[str]) -> tuple[np.ndarray, ...]:
    """Count the known words of tokenised texts. Returns rows, words and counts, sorted by row."""
    lists = compute.ascii_split_whitespace(texts)
    distinct, codes = dictionary_encoded(lists.flatten())
    indices = term_positions(tuple(vocabulary))
    words = np.array([indices.get(word, -1) for word in distinct.to_pylist()], int)[codes]
    keys = compute.list_parent_indices(lists).to_numpy() * len(vocabulary) + words
    keys, counts = np.unique(keys[words >= 0], return_counts=True)
    return (*np.divmod(keys, len(vocabulary)), counts)
