"""The drift of each column: two-sample tests of new rows against a sample of the training rows."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import sqrt
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy import special

from ..data.features import encode_rows
from ..data.profiles import MATRIX, column_values, evenly_spaced, feature_slices
from ..encoders.base import ColumnEncoder, FeatureMatrix, ScalarEncoder
from ..encoders.date import DateEncoder
from ..encoders.terms import VocabularyEncoder
from ..graph.encoding import ColumnProfile
from ..io.arrays import TEXT
from ..io.table import Column, quoted
from ..storage.arrays import read_matrix
from ..storage.artifact import Arrays, select_group
from .examples import NewRows

MAX_ROWS = 20_000
# The family-wise error rate over all columns, with the Bonferroni correction.
ALPHA = 0.01
# A smaller distance between distributions, or between rates, is not called drift.
MIN_DISTANCE = 0.1
MIN_RATE_CHANGE = 0.05
# Rarer categories are pooled, so that each expects this many rows in either sample.
MIN_EXPECTED = 5
MAX_CATEGORIES = 20
REALS = ("missing", "training_missing", "unseen", "training_unseen", "median", "training_median")
DRIFT_COLUMNS = pa.schema(
    dict.fromkeys(("table", "column", "kind", "verdict", "change"), TEXT)
    | {"rows": pa.int64()}
    | dict.fromkeys(("distance", "p_value", *REALS, "iqr", "training_iqr"), pa.float64())
)


class Test(NamedTuple):
    """A two-sample test. `change` describes the difference, and `least` is the minimum effect."""

    distance: float
    p_value: float
    change: str
    least: float = MIN_DISTANCE


class Comparison(NamedTuple):
    """One column's fields of `DRIFT_COLUMNS`, and its tests."""

    fields: dict[str, Any]
    tests: list[Test]


def drift_table(tables: Sequence[NewRows], samples: Arrays) -> pa.Table:
    """Return a row for each column, with the columns that drift first."""
    counts = Counter(rows.name for rows in tables)
    names = [r.name + f" ({Path(r.table.file).name})" * (counts[r.name] > 1) for r in tables]
    comparisons = [
        comparison._replace(fields=comparison.fields | {"table": name})
        for name, rows in zip(names, tables, strict=True)
        if len(rows.table)
        for comparison in _compare_table(rows, select_group(rows.group, samples))
    ]
    level = ALPHA / max(1, sum(len(tests) for _, tests in comparisons))
    records = []
    for fields, tests in comparisons:
        large = [test for test in tests if test.distance >= test.least]
        changes = [test.change for test in large if test.p_value < level]
        verdict = "drift" if changes else "undecided" if large or not tests else "stable"
        records.append(fields | {"verdict": verdict, "change": "; ".join(changes) or None})
    records.sort(key=lambda record: record["verdict"] != "drift")
    return pa.Table.from_pylist(records, DRIFT_COLUMNS)


def _compare_table(rows: NewRows, sample: Arrays) -> Iterator[Comparison]:
    encoding = rows.encoding
    indices = evenly_spaced(len(rows.table), MAX_ROWS)
    # The rows of one graph are alike, so each graph counts as one observation.
    weight = min(1.0, (rows.n_graphs or len(indices)) / len(indices))
    if arrays := select_group("features", sample):
        absent = rows.table.missing_columns(encoding.columns)
        table = rows.table.take(indices).with_empty_columns(absent)
        matrix = None if rows.matrix is None else rows.matrix[indices]
        new = encode_rows(table, replace(encoding, profiles={}), matrix)
        old = read_matrix(arrays, new.shape[1])
        for name, encoder, span in feature_slices(encoding):
            if name not in absent:
                column = None if name == MATRIX else table[name]
                profile = encoding.profiles[name]
                yield _compare_column(encoder, profile, old[:, span], new[:, span], column, weight)
    others = {"weights": rows.weights, "degrees": rows.degrees}
    for key, values in others.items():
        if values is not None and key in sample and len(sample[key]):
            fields, tests = _compare_numbers(sample[key], values[indices], weight)
            title = getattr(encoding.table, "weight", None) if key == "weights" else None
            kind = key.removesuffix("s")
            names = {"column": title or f"({kind})", "kind": kind, "rows": len(indices)}
            yield Comparison(fields | names, tests)


def _compare_column(
    encoder: ColumnEncoder | None,
    profile: ColumnProfile,
    old: FeatureMatrix,
    new: FeatureMatrix,
    column: Column | None,
    weight: float,
) -> Comparison:
    old_values, values = column_values(encoder, old), column_values(encoder, new, column)
    n_rows, n_missing = new.shape[0], int(values.is_missing.sum())
    if isinstance(encoder, VocabularyEncoder):
        # An unknown term and an empty cell have tests of their own.
        old, new = (
            x[(v.numbers > 0) & ~v.is_missing] for x, v in ((old, old_values), (new, values))
        )
        is_category = hasattr(encoder, "categories")
        tests = _categories(encoder, old, new, weight) if is_category else _shift(old, new, weight)
        fields = {"distance": tests[0].distance, "p_value": tests[0].p_value} if tests else {}
        if column and n_missing < n_rows:
            is_unseen = (values.numbers == 0) & ~values.is_missing
            examples = ", ".join(
                map(quoted, column.cells.filter(is_unseen).unique()[:3].to_pylist())
            )
            rate = is_unseen.sum() / (n_rows - n_missing)
            fields |= {"unseen": rate, "training_unseen": profile.unseen}
            test = _rates(
                rate, n_rows - n_missing, profile.unseen, profile.n_rows, weight, "unseen"
            )
            if rate > profile.unseen:
                tests.append(test._replace(change=f"{test.change}, such as {examples}"))
    else:
        noun = "median" if isinstance(encoder, ScalarEncoder) else "median norm"
        fields, tests = _compare_numbers(old_values.present, values.present, weight, noun)
        if not isinstance(encoder, ScalarEncoder):
            tests += _shift(old[~old_values.is_missing], new[~values.is_missing], weight)
        elif isinstance(encoder, DateEncoder) and tests:
            # Later rows have later dates, so only a move into the past is drift.
            is_earlier = fields["median"] < fields["training_median"]
            tests = [tests[0]._replace(change="the dates are earlier")] if is_earlier else []
    rate = n_missing / n_rows
    if not profile.is_outcome:
        tests.append(_rates(rate, n_rows, profile.missing, profile.n_rows, weight, "missing"))
    names = {"column": column.name if column else "(feature matrix)"}
    names |= {"kind": encoder.kind if encoder else "matrix"}
    counts = {"rows": n_rows, "missing": rate, "training_missing": profile.missing}
    return Comparison(fields | names | counts, tests)


def _compare_numbers(
    old: np.ndarray, new: np.ndarray, weight: float, noun: str = "median"
) -> Comparison:
    if not (len(old) and len(new)):
        return Comparison({}, [])
    fields: dict[str, float] = {}
    for prefix, values in (("training_", old), ("", new)):
        low, median, high = np.quantile(values, [0.25, 0.5, 0.75]).tolist()
        fields |= {f"{prefix}median": median, f"{prefix}iqr": high - low}
    change = (
        f"{noun} {fields['median']:,.6g} against {fields['training_median']:,.6g}, interquartile "
        f"range {fields['iqr']:,.6g} against {fields['training_iqr']:,.6g}"
    )
    test = _kolmogorov_smirnov(old, new, weight, change)
    return Comparison(fields | {"distance": test.distance, "p_value": test.p_value}, [test])


def _kolmogorov_smirnov(old: np.ndarray, new: np.ndarray, weight: float, change: str) -> Test:
    """Compare two samples by the largest gap between their distribution functions."""
    old, new, points = np.sort(old), np.sort(new), np.r_[old, new]
    before, after = (values.searchsorted(points, "right") / len(values) for values in (old, new))
    distance = float(abs(after - before).max())
    size = weight * len(old) * len(new) / (len(old) + len(new))
    return Test(distance, float(special.kolmogorov(sqrt(size) * distance)), change)


def _shift(old: FeatureMatrix, new: FeatureMatrix, weight: float) -> list[Test]:
    """Test for a mean shift. Half of the rows give its direction, and the others the test."""
    if min(old.shape[0], new.shape[0]) < 4:
        return []
    direction = new[::2].mean(axis=0) - old[::2].mean(axis=0)
    change = "the mean vector has moved"
    return [_kolmogorov_smirnov(old[1::2] @ direction, new[1::2] @ direction, weight, change)]


def _categories(encoder: Any, old: FeatureMatrix, new: FeatureMatrix, weight: float) -> list[Test]:
    """Compare frequencies by their total variation distance, with Pearson's chi-squared test."""
    counts = np.array([x.sum(axis=0) for x in (old, new)], np.float64)
    sizes = counts.sum(axis=1, keepdims=True)
    if not sizes.all():
        return []
    order = np.argsort(-counts.sum(axis=0), kind="stable")
    is_frequent = weight * counts.sum(axis=0)[order] * sizes.min() / sizes.sum() >= MIN_EXPECTED
    frequent = order[is_frequent][:MAX_CATEGORIES]
    rest = sizes - counts[:, frequent].sum(axis=1, keepdims=True)
    counts = np.c_[counts[:, frequent], rest] if rest.any() else counts[:, frequent]
    before, after = counts / sizes
    expected = sizes * counts.sum(axis=0) / sizes.sum()
    statistic = weight * ((counts - expected) ** 2 / np.maximum(expected, MIN_EXPECTED)).sum()
    p_value = special.chdtrc(len(before) - 1, statistic) if len(before) > 1 else 1.0
    most = abs(after - before).argmax()
    name = quoted(encoder.categories[frequent[most]]) if most < len(frequent) else "rarer values"
    change = f"{name} in {after[most]:.0%} of the rows against {before[most]:.0%}"
    return [Test(float(abs(after - before).sum() / 2), float(p_value), change)]


def _rates(rate: float, n: int, old_rate: float, n_old: int, weight: float, noun: str) -> Test:
    """Compare two rates by the conditional binomial test."""
    p_values = []
    for new_share, old_share in ((rate, old_rate), (1 - rate, 1 - old_rate)):
        count, old_count = round(weight * n * new_share), round(weight * n_old * old_share)
        tail = special.bdtrc(count - 1, count + old_count, n / (n + n_old)) if count else 1.0
        p_values.append(float(tail))
    change = f"{rate:.0%} {noun} against {old_rate:.0%}"
    return Test(abs(rate - old_rate), min(1, 2 * min(p_values)), change, MIN_RATE_CHANGE)
