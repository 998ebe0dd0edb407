"""Detecting columns that must not be features: identifiers, and those that leak the label."""

import logging
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from ..encoders.base import FeatureMatrix
from ..encoders.registry import encoder_class
from ..graph.record import Nodes, Role
from ..io.numbers import holds_fractions
from ..io.table import Column, Table
from ..io.vocabulary import ROW_COUNTER, names_matching
from ..io.words import words_per_cell
from ..settings.tables import COLUMN_SPLIT, Kind

MIN_ROWS = 10
SAMPLE_ROWS = 2000
MAX_TARGET_COLUMNS = 50
# A column leaks if it alone explains this fraction of the labels' variance on held-out rows.
LEAK_R2 = 0.95
VON_NEUMANN_THRESHOLD = 0.7
MIN_WORDS_FOR_TEXT = 5

log = logging.getLogger(__name__)


def why_unusable(column: Column) -> str | None:
    """Return the reason why a column is not a feature by default, if there is one."""
    if column.is_nested:
        return "holds nested values"
    is_counter = names_matching(ROW_COUNTER, [column.name]) and _count_if_unique(column) is not None
    return "is a row index" if is_counter and column.matches(r"\d*").all() else None


def is_identifier(column: Column, kind: Kind) -> bool:
    """Check whether a column is a row identifier. Measurements, dates and sentences are not."""
    if kind in ("date", "tags", "vector") or holds_fractions(column):
        return False
    if (_count_if_unique(column) or 0) < MIN_ROWS:
        return False
    if kind == "number":
        return bool(column.matches(r"\d*").all())
    sample = column.cells.filter(~column.empty)[:SAMPLE_ROWS]
    return not column.matches(".* .*").any() or words_per_cell(sample) < MIN_WORDS_FOR_TEXT


def _count_if_unique(column: Column) -> int | None:
    """Return the number of non-empty cells if they all differ."""
    distinct = len(column.distinct)
    empty = int(column.empty.sum())
    count = len(column.values) - empty
    return count if count == distinct - bool(empty) else None


def is_row_number(column: Column) -> bool:
    """Check whether a column runs 0, 1, 2, … or 1, 2, 3, … down the table."""
    if column.is_list or len(column.values) < MIN_ROWS or not column.matches(r"\d{1,18}").all():
        return False
    values = column.cells.cast(pa.int64()).to_numpy()
    return bool(values[0] <= 1 and (np.diff(values) == 1).all())


def warn_of_identifiers(table: Table, kinds: Mapping[str, Kind]) -> None:
    for name in (name for name, kind in kinds.items() if is_identifier(table[name], kind)):
        log.warning(
            "%s is unique per row. Take it out of `features` if it is only an identifier.",
            table[name].title,
        )


def warn_of_leaks(table: Table, kinds: Mapping[str, Kind], nodes: Nodes, remedy: str) -> list[str]:
    """Warn of each column that predicts the labels almost perfectly by itself, and list them.

    The test uses a sample of the labelled rows, without those that a split column marks as test.
    """
    usable = nodes.is_labelled
    if COLUMN_SPLIT in nodes.splits:
        usable = usable & (nodes.splits[COLUMN_SPLIT][0] != Role.TEST)
    rows = np.random.default_rng(0).permutation(np.flatnonzero(usable))[:SAMPLE_ROWS]
    if len(rows) < MIN_ROWS:
        return []
    y = _regression_targets(nodes.labels[rows], nodes.classes is None)
    sample = table.take(rows)
    leaks = []
    for name, kind in kinds.items():
        encoder = encoder_class(kind).fit(sample[name], np.ones(len(rows), bool))
        if encoder.width and _predicts(encoder.transform(sample[name]), y):
            log.warning("%s may leak the label. %s", table[name].title, remedy)
            leaks.append(name)
    return leaks


def _regression_targets(labels: np.ndarray, is_regression: bool) -> np.ndarray:
    """Convert labels to (n, k) floats: ranks, one-hot top classes, or multilabel indicators."""
    if is_regression:
        ascending = np.sort(labels)
        ranks = ascending.searchsorted(labels) + ascending.searchsorted(labels, "right")
        return ranks[:, None] / 2
    if labels.ndim == 1:
        labels = labels[:, None] == np.argsort(-np.bincount(labels))[:MAX_TARGET_COLUMNS]
    return labels[:, :MAX_TARGET_COLUMNS].astype(float)


def _predicts(x: FeatureMatrix, y: np.ndarray) -> bool:
    """Fit a decision tree on three quarters of the rows, and check its R² on the rest."""
    if not isinstance(x, np.ndarray):
        x = x.toarray()[:, np.unique(x.indices)] if x.nnz else np.zeros((len(y), 1))
    if _is_unrelated(x, y):
        return False
    from sklearn.tree import DecisionTreeRegressor  # slow to import

    cut = 3 * len(y) // 4
    tree = DecisionTreeRegressor(max_leaf_nodes=4 * MAX_TARGET_COLUMNS, random_state=0)
    predicted = tree.fit(x[:cut], y[:cut]).predict(x[cut:]).reshape(-1, y.shape[1])
    error = ((y[cut:] - predicted) ** 2).mean(axis=0).sum()
    return bool(error < (1 - LEAK_R2) * y[cut:].var(axis=0).sum())


def _is_unrelated(x: np.ndarray, y: np.ndarray) -> bool:
    """Check whether the labels of consecutive rows are unrelated, once sorted by the column.

    This is von Neumann's ratio, which is about 1 for independent labels and near 0 for a leak.
    """
    if (np.count_nonzero(x, axis=1) > 1).any():
        return False
    order = np.lexsort([x.sum(axis=1), (x != 0).argmax(axis=1)])
    successive_variance = (np.diff(y[order], axis=0) ** 2).mean() / 2
    return bool(successive_variance > VON_NEUMANN_THRESHOLD * y.var(axis=0).mean())
