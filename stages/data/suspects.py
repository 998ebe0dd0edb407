"""Columns that should probably not be features: they name the row, or give the label away."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
from scipy import sparse
from scipy.stats import rankdata
from sklearn.tree import DecisionTreeRegressor

from ..encoders.fitting import apply_encoder, fit_encoder
from ..graph.record import FeatureMatrix, Nodes, Role
from ..io.table import Column, Table
from ..io.vocabulary import ROW_COUNTER, called
from ..io.words import words_per_cell
from ..settings.tables import COLUMN_SPLIT, Kind

FEWEST_ROWS = 10
MOST_ROWS = 2000
MOST_LABELS = 50
# The share of the labels' variance that one column must explain, in rows that it was not fitted on.
GIVEN_AWAY = 0.95
SENTENCE_WORDS = 5


def is_unique(column: Column, kind: Kind) -> bool:
    """Whether it names rows. Measurements, dates and sentences are unique without doing so."""
    if kind in ("date", "tags", "vector"):
        return False
    cells = column.cells.filter(~column.empty)
    if not FEWEST_ROWS <= len(cells) == len(cells.unique()):
        return False
    if kind == "number":
        return bool(column.matches(r"\d*").all())
    return not column.matches(".* .*").any() or words_per_cell(cells[:MOST_ROWS]) < SENTENCE_WORDS


def is_row_counter(column: Column) -> bool:
    """Whether it has a name such as `index`, and a whole number of its own in each row."""
    if not called(ROW_COUNTER, [column.name]) or column.is_nested:
        return False
    cells = column.cells.filter(~column.empty)
    return len(cells) == len(cells.unique()) and bool(column.matches(r"\d*").all())


def counts_rows(column: Column) -> bool:
    """Whether it runs 0, 1, 2, … or 1, 2, 3, … down the table, whatever its name."""
    if column.is_list or len(column.values) < FEWEST_ROWS or not column.matches(r"\d{1,18}").all():
        return False
    values = column.cells.cast(pa.int64()).to_numpy()
    return bool(values[0] <= 1 and (np.diff(values) == 1).all())


def giving_away(table: Table, kinds: dict[str, Kind], nodes: Nodes) -> list[str]:
    """Those of the columns that tell the labels, judged on a sample that is encoded for this."""
    rows = np.random.default_rng(0).permutation(np.flatnonzero(nodes.labelled))[:MOST_ROWS]
    if not len(rows):
        return []
    splits = {name: roles[:, rows] for name, roles in nodes.splits.items()}
    probe = LabelProbe(replace(nodes, labels=nodes.labels[rows], splits=splits))
    sample = table.take(rows)
    shown = np.ones(len(rows), bool)
    encoders = {name: fit_encoder(kind, sample[name], shown) for name, kind in kinds.items()}
    return [
        name
        for name, encoder in encoders.items()
        if probe.given_away_by(apply_encoder(encoder, sample[name]))
    ]


class LabelProbe:
    """Tries to tell the labels from one column's features, with a decision tree."""

    def __init__(self, nodes: Nodes) -> None:
        usable = nodes.labelled
        if COLUMN_SPLIT in nodes.splits:
            usable = usable & (nodes.splits[COLUMN_SPLIT][0] != Role.TEST)
        self._rows = np.random.default_rng(0).permutation(np.flatnonzero(usable))[:MOST_ROWS]
        labels = nodes.labels[self._rows]
        if nodes.classes is None or not len(labels):
            self._y = rankdata(labels)[:, None]
        elif labels.ndim == 2:
            self._y = labels[:, :MOST_LABELS]
        else:
            self._y = labels[:, None] == np.argsort(-np.bincount(labels))[:MOST_LABELS]

    def given_away_by(self, features: FeatureMatrix) -> bool:
        if len(self._rows) < FEWEST_ROWS or not features.shape[1]:
            return False
        x = features[self._rows]
        y = self._y.astype(float)
        if sparse.issparse(x):
            x = x.toarray()[:, np.unique(x.indices)] if x.nnz else np.zeros((len(y), 1))
        fitted = 3 * len(y) // 4
        tree = DecisionTreeRegressor(max_leaf_nodes=4 * MOST_LABELS, random_state=0)
        guessed = tree.fit(x[:fitted], y[:fitted]).predict(x[fitted:]).reshape(-1, y.shape[1])
        error = ((y[fitted:] - guessed) ** 2).mean(axis=0).sum()
        variance = y[fitted:].var(axis=0).sum()
        return bool(error < (1 - GIVEN_AWAY) * variance)
