"""The base of the encoders that look values up in a vocabulary: categories, tags and text."""

import re
import unicodedata
from abc import abstractmethod
from decimal import Decimal
from functools import lru_cache
from itertools import compress
from typing import Self

import numpy as np
import pyarrow as pa
from pyarrow import compute
from scipy import sparse

from ..io.arrays import TEXT
from ..io.ids import ZERO_FRACTION
from ..io.numbers import MISSING
from ..io.table import Column
from ..io.words import normalise_text
from .base import ColumnEncoder, sorted_csr

MAX_VOCABULARY = 5000
CACHED_VOCABULARIES = 256
# Spellings that differ only in case are distinct terms if each has this many rows, or if each has
# a few rows and this fraction of the most frequent one's. Otherwise they are misspellings.
MANY_ROWS = 30
FEW_ROWS = 5
SPELLING_FRACTION = 0.2


class VocabularyEncoder(ColumnEncoder):
    """Has a feature for each term of a vocabulary.

    `unseen` is the out-of-vocabulary rate in training: the fraction of the non-empty cells that
    contain no known term. `n_cut` counts the repeated terms that exceeded the size limit.
    """

    unseen: float = 0.0
    n_cut: int = 0

    @classmethod
    @abstractmethod
    def from_column(cls, column: Column) -> Self:
        """Build the vocabulary from all cells of a column."""

    @abstractmethod
    def look_up(self, column: Column) -> sparse.csr_array:
        """Return the (n, terms) features."""

    @classmethod
    def fit(cls, column: Column, mask: np.ndarray) -> Self:
        column = column if mask.all() else column.with_cells(column.values.filter(mask))
        encoder = cls.from_column(column)
        is_unseen = np.diff(encoder.look_up(column).indptr) == 0
        is_unseen &= ~column.matches(rf"{MISSING}|\[\]")
        rate = float(is_unseen.sum() / max(1, np.count_nonzero(~column.empty)))
        return encoder.model_copy(update={"unseen": rate})

    def transform(self, column: Column) -> sparse.csr_array:
        return self.look_up(column)


def frequent_terms(terms: pa.Array, limit: int) -> tuple[list[str], int]:
    """Return the most frequent repeated terms in alphabetical order, and how many others repeat."""
    counts = pa.Table.from_struct_array(terms.value_counts())
    repeated = counts.filter(compute.field("counts") > 1)
    ranked = repeated.sort_by([("counts", "descending"), ("values", "ascending")])
    return sorted(ranked["values"][:limit].to_pylist()), max(0, len(ranked) - limit)


def folded_terms(column: Column) -> pa.Array:
    """Return the normalised cells, with 1.0 as 1, in lower case unless case is meaningful."""
    spellings, codes = column.factorised
    normalised = normalise_text(spellings).dictionary_encode()
    values, codes = normalised.dictionary, normalised.indices.to_numpy()[codes]
    lowercase = compute.utf8_lower(values)
    groups = lowercase.dictionary_encode().indices.to_numpy()
    counts = np.bincount(codes, minlength=len(values))
    largest = np.zeros_like(counts)
    np.maximum.at(largest, groups, counts)
    is_frequent = counts >= np.clip(SPELLING_FRACTION * largest[groups], FEW_ROWS, MANY_ROWS)
    keeps_case = is_frequent & (np.bincount(groups, is_frequent)[groups] > 1)
    terms = compute.if_else(keeps_case, values, lowercase)
    return compute.replace_substring_regex(terms, ZERO_FRACTION, r"\1").take(codes)


def multi_hot(rows: np.ndarray, terms: Column, vocabulary: list[str], n: int) -> sparse.csr_array:
    """Return (n, vocabulary) indicators, given each term's row."""
    values, codes = terms.factorised
    columns = _term_indices(values, vocabulary)[codes]
    keys = np.unique((rows.astype(np.int64) * len(vocabulary) + columns)[columns >= 0])
    return sorted_csr(np.ones(len(keys)), *np.divmod(keys, len(vocabulary)), (n, len(vocabulary)))


def extended_vocabulary(vocabulary: list[str], terms: list[str]) -> list[str]:
    """Append the terms that no term of the vocabulary stands for yet."""
    is_new = _term_indices(pa.array(terms, TEXT), vocabulary) < 0
    return [*vocabulary, *compress(terms, is_new)]


def _term_indices(terms: pa.Array, vocabulary: list[str]) -> np.ndarray:
    """Return each term's index in the vocabulary, or −1. An exact match takes precedence."""
    key = tuple(vocabulary)
    exact = term_positions(key)
    indices = np.array([exact.get(term, -1) for term in terms.to_pylist()], int)
    if (unmatched := indices < 0).any():
        equivalent = _canonical_positions(key)
        indices[unmatched] = [
            exact.get(term, equivalent.get(_canonical(term), -1))
            for term in compute.utf8_lower(terms.filter(unmatched)).to_pylist()
        ]
    return indices


@lru_cache(maxsize=CACHED_VOCABULARIES)
def term_positions(vocabulary: tuple[str, ...]) -> dict[str, int]:
    return {term: index for index, term in enumerate(vocabulary)}


@lru_cache(maxsize=CACHED_VOCABULARIES)
def _canonical_positions(vocabulary: tuple[str, ...]) -> dict[Decimal | str, int]:
    return {_canonical(term.lower()): index for index, term in reversed([*enumerate(vocabulary)])}


def _canonical(value: str) -> Decimal | str:
    """Return a form that survives saving by another program: 01, 1 and 1.0 are one number."""
    if re.fullmatch(r"[+-]?\d+(\.\d*|,\d\d?)?", value):
        return Decimal(value.replace(",", "."))
    if value in ("na", "nan", "null", "\\n"):
        return ""
    return unicodedata.normalize("NFKC", value).removesuffix(".") or value
