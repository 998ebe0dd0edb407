"""Columns that should probably not be features. These are warnings, and change no feature."""

import numpy as np
from scipy import sparse
from scipy.stats import rankdata
from sklearn.tree import DecisionTreeRegressor

from graphmill.graph.record import FeatureMatrix, Nodes, Role
from graphmill.settings.tables import COLUMN_SPLIT, Kind
from graphmill.tables.encoders import words_of
from graphmill.tables.table import Column

FEWEST_ROWS, MOST_ROWS = 10, 2000
MOST_LABELS = 50
# The share of the labels' variance that one column must explain, in rows that it was not fitted on.
GIVEN_AWAY = 0.95
SENTENCE_WORDS = 5


def is_unique(column: Column, kind: Kind) -> bool:
    """Whether it names rows. Measurements, dates and sentences are unique without doing so."""
    cells = column.cells.filter(~column.empty)
    if kind == "date" or not FEWEST_ROWS <= len(cells) == len(cells.unique()):
        return False
    if kind == "number":
        return bool(column.matches(r"\d*").all())
    sample = cells[:MOST_ROWS]
    spaced = column.matches(".* .*").any()
    return not spaced or len(words_of(sample)[1]) < SENTENCE_WORDS * len(sample)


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
        x, y, fitted = features[self._rows], self._y.astype(float), 3 * len(self._rows) // 4
        if sparse.issparse(x):
            x = x.toarray()[:, np.unique(x.indices)] if x.nnz else np.zeros((len(y), 1))
        tree = DecisionTreeRegressor(max_leaf_nodes=4 * MOST_LABELS, random_state=0)
        guessed = tree.fit(x[:fitted], y[:fitted]).predict(x[fitted:]).reshape(-1, y.shape[1])
        error, spread = ((y[fitted:] - guessed) ** 2).mean(0).sum(), y[fitted:].var(0).sum()
        return bool(error < (1 - GIVEN_AWAY) * spread)
