"""From a column to features. An encoder learns from cells alone, and never from labels."""

import logging
import re
import unicodedata
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import StandardScaler

from ..io.dates import read_dates
from ..io.ids import ZERO_FRACTION
from ..io.lists import items_of, vectors
from ..io.numbers import ABSENT, Notation, booleans, read_numbers
from ..io.table import Column, quoted
from ..io.words import normalised, spaced_words
from ..settings.encoders import (
    PERIODS,
    BooleanEncoder,
    CategoryEncoder,
    DateEncoder,
    Encoder,
    NumberEncoder,
    ScalarEncoder,
    TagsEncoder,
    TextEncoder,
    VectorEncoder,
    VocabularyEncoder,
)
from ..settings.tables import Kind
from .kinds import MOST_CATEGORIES

MOST_WORDS = 5000
# New rows get a warning if their share of unseen values exceeds that in training by this much.
MANY_UNSEEN = 0.25
REMEDY = "Correct it or empty it. For training, `kinds` (--kind) can give the column another kind."

log = logging.getLogger(__name__)


def fit_encoder(kind: Kind, column: Column, shown: np.ndarray) -> Encoder:
    """An encoder that has learned from the rows of an (n,) mask."""
    match kind:
        case "number":
            values, notation = read_numbers(column, REMEDY)
            return NumberEncoder(**_fit_scale(values[shown]), **notation._asdict())
        case "boolean":
            return BooleanEncoder(**_fit_scale(booleans(column, REMEDY)[shown]))
        case "date":
            days, order = read_dates(column, REMEDY)
            return DateEncoder(**_fit_scale(days[shown]), order=order, utc=True)
        case "vector":
            return _fit_vectors(vectors(column, REMEDY)[shown])
    column = column.with_cells(column.values.filter(shown))
    fit: dict[Kind, Callable[[Column], CategoryEncoder | TagsEncoder | TextEncoder]] = {
        "category": _fit_categories,
        "tags": _fit_tags,
        "text": _fit_text,
    }
    encoder = fit[kind](column)
    unseen = _unseen(column, _look_up(encoder, column))
    return encoder.model_copy(update={"unseen": _share(unseen, column)})


def apply_encoder(encoder: Encoder, column: Column) -> np.ndarray | sparse.csr_array:
    """(n, f). The cells are read as those in training were."""
    match encoder:
        case NumberEncoder():
            values, _ = read_numbers(column, REMEDY, Notation(encoder.decimal, encoder.unit))
            return _scaled(encoder, values)
        case BooleanEncoder():
            return _scaled(encoder, booleans(column, REMEDY))
        case DateEncoder():
            days, _ = read_dates(column, REMEDY, encoder.order, encoder.utc)
            angles = np.column_stack([2 * np.pi * (days / period % 1) for period in PERIODS])
            circles = np.nan_to_num(np.column_stack([np.sin(angles), np.cos(angles)]))
            return np.column_stack([_scaled(encoder, days), circles])
        case VectorEncoder():
            matrix = vectors(column, REMEDY, len(encoder.means))
            scaled = (matrix - np.array(encoder.means)) / np.array(encoder.scales)
            gaps = [np.isnan(matrix).all(axis=1)] if encoder.lacks else []
            return np.column_stack([np.nan_to_num(scaled), *gaps])
    features = _look_up(encoder, column)
    _warn_of_unseen(encoder, column, _unseen(column, features))
    return features


def _fit_scale(values: np.ndarray) -> dict[str, Any]:
    """The fields of a `ScalarEncoder`."""
    known = values[~np.isnan(values)]
    if not len(known):
        return {"centre": 0.0, "spread": 1.0, "mean": 0.0, "scale": 1.0, "lacks": True}
    low, centre, high = np.quantile(known, [0.25, 0.5, 0.75]).tolist()
    spread = 2 * float(high - low or known.std()) or 1.0
    tamed = np.arcsinh((known - centre) / spread)
    return {
        "centre": centre,
        "spread": spread,
        "mean": float(tamed.mean()),
        "scale": float(tamed.std()) or 1.0,
        "lacks": len(known) < len(values),
    }


def _scaled(encoder: ScalarEncoder, values: np.ndarray) -> np.ndarray:
    tamed = np.arcsinh((values - encoder.centre) / encoder.spread)
    gaps = [np.isnan(values)] if encoder.lacks else []
    return np.column_stack([np.nan_to_num((tamed - encoder.mean) / encoder.scale), *gaps])


def _fit_vectors(matrix: np.ndarray) -> VectorEncoder:
    gaps = np.isnan(matrix)
    if gaps.all():
        return VectorEncoder(means=[0] * matrix.shape[1], scales=[1] * matrix.shape[1], lacks=True)
    scaler = StandardScaler().fit(np.where(gaps.all(axis=0), 0, matrix))
    lacks = bool(gaps.all(axis=1).any())
    return VectorEncoder(means=scaler.mean_.tolist(), scales=scaler.scale_.tolist(), lacks=lacks)


def _fit_categories(column: Column) -> CategoryEncoder:
    return CategoryEncoder(categories=_frequent(_folded(column.cells), MOST_CATEGORIES))


def _fit_tags(column: Column) -> TagsEncoder:
    _, items = items_of(column)
    return TagsEncoder(tags=_frequent(_folded(items.cells), MOST_WORDS))


def _fit_text(column: Column) -> TextEncoder:
    texts = spaced_words(normalised(column.cells))
    words = compute.list_flatten(compute.ascii_split_whitespace(texts))
    vocabulary = _frequent(words.filter(compute.not_equal(words, "")), MOST_WORDS)
    if not vocabulary:
        return TextEncoder(words=[], rarities=[])
    vectoriser = _tf_idf(vocabulary).fit(texts.to_pylist())
    return TextEncoder(words=vocabulary, rarities=vectoriser.idf_.tolist(), normalised=True)


def _tf_idf(words: list[str]) -> TfidfVectorizer:
    return TfidfVectorizer(analyzer=str.split, vocabulary=words, sublinear_tf=True)


def _look_up(
    encoder: CategoryEncoder | TagsEncoder | TextEncoder, column: Column
) -> sparse.csr_array:
    height = len(column.values)
    if isinstance(encoder, CategoryEncoder):
        return _indicators(np.arange(height), column.cells, encoder.categories, height)
    if isinstance(encoder, TagsEncoder):
        positions, items = items_of(column)
        return _indicators(positions, items.cells, encoder.tags, height)
    if not (height and encoder.words):
        return sparse.csr_array((height, len(encoder.words)))
    vectoriser = _tf_idf(encoder.words)
    vectoriser.idf_ = np.array(encoder.rarities)
    cells = normalised(column.cells) if encoder.normalised else column.cells
    return sparse.csr_array(vectoriser.transform(spaced_words(cells).to_pylist()))


def _frequent(values: pa.Array, most: int) -> list[str]:
    """The most frequent of the values that occur twice or more, in alphabetical order."""
    counted = pa.Table.from_struct_array(values.value_counts())
    repeated = counted.filter(compute.field("counts") > 1)
    ranked = repeated.sort_by([("counts", "descending"), ("values", "ascending")])
    return sorted(ranked["values"][:most].to_pylist())


def _folded(cells: pa.Array) -> pa.Array:
    """In lower case, and with 1.0 as 1."""
    return compute.replace_substring_regex(compute.utf8_lower(cells), ZERO_FRACTION, r"\1")


def _indicators(
    rows: np.ndarray, cells: pa.Array, known: list[str], height: int
) -> sparse.csr_array:
    """(height, known): 1 where a row has that value, spelled as in training or else alike."""
    coded = compute.utf8_lower(cells).dictionary_encode()
    exact = {value: place for place, value in enumerate(known)}
    alike = {_meaning(value): place for value, place in reversed(exact.items())}
    of_values = [
        exact[value] if value in exact else alike.get(_meaning(value), -1)
        for value in coded.dictionary.to_pylist()
    ]
    places = np.array(of_values, int)[coded.indices.to_numpy()]
    found = places >= 0
    entries = (np.ones(found.sum(), bool), (rows[found], places[found]))
    return sparse.csr_array(entries, shape=(height, len(known))).astype(float)


def _meaning(value: str) -> Decimal | str:
    """What stays the same when another program saves a value: 01, 1 and 1.0 are one number."""
    if re.fullmatch(r"[+-]?\d+(\.\d*|,\d\d?)?", value):
        return Decimal(value.replace(",", "."))
    if value in ("na", "nan", "null", "\\n"):
        return ""
    return unicodedata.normalize("NFKC", value).removesuffix(".") or value


def _unseen(column: Column, features: sparse.csr_array) -> np.ndarray:
    """(n,) bool: the cells that have a value, in which the encoder knows nothing."""
    return (np.diff(features.indptr) == 0) & ~column.matches(rf"{ABSENT}|\[\]")


def _share(unseen: np.ndarray, column: Column) -> float:
    return float(unseen.sum() / max(1, np.count_nonzero(~column.empty)))


def _warn_of_unseen(encoder: VocabularyEncoder, column: Column, unseen: np.ndarray) -> None:
    if _share(unseen, column) > encoder.unseen + MANY_UNSEEN:
        log.warning(
            "%s: %d of %d rows have a value that the model has not learned, such as %s. Check "
            "that the column is spelled as in training.",
            column.title,
            unseen.sum(),
            len(unseen),
            quoted(column.cells[unseen.argmax()].as_py()),
        )
