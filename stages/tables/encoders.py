"""From a column to features. An encoder learns from cells alone, never from labels, and is JSON."""

from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
from pyarrow import compute
from scipy import sparse

from graphmill.graph.record import FeatureMatrix
from graphmill.settings.tables import Kind
from graphmill.tables.dates import DATE, days
from graphmill.tables.numbers import ABSENT, FALSE, NUMBER, TRUE, booleans, numbers
from graphmill.tables.table import TEXT, Column

MOST_CATEGORIES, MOST_WORDS = 1000, 5000
# Of a column's distinct values. With this share of numbers, the rest are mistakes to point out.
MOSTLY = 0.8
JUDGED_VALUES = 5000
FEW_VALUES = 20
# Chinese and Japanese are written without spaces, so each character counts as a word.
IDEOGRAPHS = r"[\x{3040}-\x{30ff}\x{3400}-\x{9fff}]"
BETWEEN_WORDS = r"[^\pL\pM\pN]+"


@dataclass(frozen=True)
class Number:
    """z = standardised asinh((x − centre) / spread): linear in the bulk, logarithmic in the tails.

    A missing value gets z = 0, and a 1 in a second feature if the column `lacks` any.
    """

    centre: float
    spread: float
    mean: float
    scale: float
    lacks: bool
    kind: ClassVar[Kind] = "number"

    @classmethod
    def values(cls, column: Column) -> np.ndarray:
        return numbers(column, _REMEDY)

    @classmethod
    def fit(cls, column: Column, shown: np.ndarray) -> Self:
        values = cls.values(column)[shown]
        known = values[~np.isnan(values)]
        if not len(known):
            return cls(0.0, 1.0, 0.0, 1.0, lacks=True)
        low, centre, high = np.quantile(known, [0.25, 0.5, 0.75]).tolist()
        spread = 2 * float(high - low or known.std()) or 1.0
        tamed = np.arcsinh((known - centre) / spread)
        scale = float(tamed.std()) or 1.0
        return cls(centre, spread, float(tamed.mean()), scale, len(known) < len(values))

    def __call__(self, column: Column) -> FeatureMatrix:
        return np.nan_to_num(np.column_stack(self._features(self.values(column))))

    def _features(self, values: np.ndarray) -> list[np.ndarray]:
        z = (np.arcsinh((values - self.centre) / self.spread) - self.mean) / self.scale
        return [z, np.isnan(values)] if self.lacks else [z]


class Boolean(Number):
    kind = "boolean"

    @classmethod
    def values(cls, column: Column) -> np.ndarray:
        return booleans(column, _REMEDY)


class Date(Number):
    """The day as a number, and the place in the year, the week and the day as points on circles."""

    kind = "date"

    @classmethod
    def values(cls, column: Column) -> np.ndarray:
        return days(column, _REMEDY)

    def _features(self, values: np.ndarray) -> list[np.ndarray]:
        angles = [2 * np.pi * (values / period % 1) for period in (365.2425, 7, 1)]
        return [*super()._features(values), *np.sin(angles), *np.cos(angles)]


@dataclass(frozen=True)
class Category:
    """One-hot, in any letter case. Empty is a category; one that is rare or new is all zeros."""

    categories: list[str]
    kind: ClassVar[Kind] = "category"

    @classmethod
    def fit(cls, column: Column, shown: np.ndarray) -> Self:
        return cls(_frequent(compute.utf8_lower(column.cells.filter(shown)), MOST_CATEGORIES))

    def __call__(self, column: Column) -> FeatureMatrix:
        rows = np.arange(len(column.cells))
        return _counts(rows, compute.utf8_lower(column.cells), self.categories, len(rows))


@dataclass(frozen=True)
class Text:
    """TF-IDF of the words, (1 + log count) · rarity, with each row scaled to length 1."""

    words: list[str]
    rarities: list[float]
    kind: ClassVar[Kind] = "text"

    @classmethod
    def fit(cls, column: Column, shown: np.ndarray) -> Self:
        cells = column.cells.filter(shown)
        rows, words = words_of(cells)
        vocabulary = _frequent(words, MOST_WORDS)
        holders = (_counts(rows, words, vocabulary, len(cells)) > 0).sum(axis=0)
        return cls(vocabulary, (1 + np.log((1 + len(cells)) / (1 + holders))).tolist())

    def __call__(self, column: Column) -> FeatureMatrix:
        matrix = _counts(*words_of(column.cells), self.words, len(column.cells))
        matrix.data = (1 + np.log(matrix.data)) * np.array(self.rarities)[matrix.indices]
        matrix.data /= np.repeat(np.sqrt((matrix**2).sum(axis=1)), np.diff(matrix.indptr))
        return matrix


Encoder = Number | Category | Text
ENCODERS: dict[Kind, type[Encoder]] = {e.kind: e for e in (Number, Boolean, Date, Category, Text)}
_REMEDY = "Correct it or empty it. For training, `kinds` can also give the column another kind."


def to_metadata(encoder: Encoder) -> dict[str, Any]:
    return {"kind": encoder.kind, **asdict(encoder)}


def from_metadata(metadata: dict[str, Any]) -> Encoder:
    return ENCODERS[metadata["kind"]](**{key: v for key, v in metadata.items() if key != "kind"})


def kind_of(column: Column) -> Kind:
    """What a column's distinct values suggest."""
    distinct = column.cells.unique()
    spaced = replace(column, cells=distinct[:: 1 + len(distinct) // JUDGED_VALUES])
    values = replace(column, cells=spaced.cells.filter(~spaced.matches(ABSENT)))
    if not len(values.cells):
        return "category"
    if values.matches(f"{TRUE}|{FALSE}").all():
        return "boolean"
    # A leading zero marks a code, such as a postcode.
    if values.matches(NUMBER).mean() >= MOSTLY and not values.matches(r"0\d+").any():
        return "number"
    if values.matches(DATE).mean() >= MOSTLY:
        return "date"
    words = len(words_of(values.cells)[1]) / len(values.cells)
    varied = len(distinct) > min(MOST_CATEGORIES, max(FEW_VALUES, len(column.cells) / 10))
    return "text" if varied and words > 1.5 else "category"


def words_of(cells: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """Every word in lower case, after the position of its cell."""
    spaced = compute.replace_substring_regex(compute.utf8_lower(cells), BETWEEN_WORDS, " ")
    lists = compute.ascii_split_whitespace(
        compute.replace_substring_regex(spaced, IDEOGRAPHS, r" \0 ")
    )
    words = compute.list_flatten(lists)
    real = compute.greater(compute.binary_length(words), 0)
    return compute.list_parent_indices(lists).filter(real).to_numpy(), words.filter(real)


def _frequent(values: pa.Array, most: int) -> list[str]:
    """The most frequent of the values that occur twice or more, in alphabetical order."""
    counted = pa.Table.from_struct_array(values.value_counts())
    repeated = counted.filter(compute.field("counts") > 1)
    ranked = repeated.sort_by([("counts", "descending"), ("values", "ascending")])
    return sorted(ranked["values"][:most].to_pylist())


def _counts(rows: np.ndarray, values: pa.Array, known: list[str], height: int) -> sparse.csr_array:
    """(height, known): how often each known value stands in each row."""
    places = compute.index_in(values, pa.array(known, TEXT)).fill_null(-1).to_numpy()
    found = places >= 0
    entries = (np.ones(found.sum()), (rows[found], places[found]))
    return sparse.csr_array(entries, shape=(height, len(known)))
