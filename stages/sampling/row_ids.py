"""One numbering of the rows of all linked tables, which are the nodes of a network's blocks."""

import numpy as np

from .history import History


class GlobalRowIds:
    """Global row ids, which number the rows of all tables consecutively.

    starts:    the id of each table's first row
    relations: each foreign key, and whether messages flow from parent to child (True) or back
    """

    def __init__(self, history: History) -> None:
        self._history = history
        self._bounds = np.cumsum([0, *history.sizes.values()])
        self.starts = dict(zip(history.sizes, self._bounds.tolist(), strict=False))
        self.relations = [(key, True) for name in history.sizes for key in history.keys_from(name)]
        self.relations += [(key, False) for name in history.sizes for key in history.keys_to(name)]

    def by_table(self, row_ids: np.ndarray) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Split ids by table. Returns each table's positions in `row_ids`, and its row indices."""
        tables = self._bounds.searchsorted(row_ids, "right") - 1
        by_table = {}
        for index, (name, start) in enumerate(self.starts.items()):
            positions = np.flatnonzero(tables == index)
            by_table[name] = positions, row_ids[positions] - start
        return by_table

    def ages(self, row_ids: np.ndarray, cutoffs: np.ndarray) -> np.ndarray:
        """Return the `row_ages` of rows given by their global ids, as float32."""
        ages = np.zeros(len(row_ids), np.float32)
        for table, (positions, rows) in self.by_table(row_ids).items():
            ages[positions] = row_ages(self._history, table, rows, cutoffs[positions])
        return ages


def row_ages(history: History, table: str, rows: np.ndarray, cutoffs: np.ndarray) -> np.ndarray:
    """Return (cut-off time − timestamp) / the training data's span, or 0 without a timestamp."""
    times = history.times(table, rows)
    return np.where(np.isfinite(times), cutoffs - times, 0).clip(min=0) / history.forecast.span
