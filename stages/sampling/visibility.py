"""The times at which a table's rows and their outcomes become visible, for `History`."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..data.timing import clock_table
from ..encoders.date import DateEncoder
from ..graph.database import Database, has_outcomes
from ..graph.overlay import TableRows
from ..settings.times import DAY, HOUR


class Visibility(NamedTuple):
    """The visibility times of the table `name`, whose rows are read through `table`."""

    database: Database
    name: str
    table: TableRows

    def row_times(self, rows: Any) -> np.ndarray:
        """Return the timestamps. Among timed examples, one with only a date ends with its day."""
        times, tables = self.table.times(rows), self.database.node_types
        if tables[clock_table(self.name, tables)].encoding.mixes_dates:
            return times + (np.nan_to_num(times) % DAY == 0) * (DAY - 1)
        return times

    def outcome_times(self, rows: Any, overdue: tuple[bool, ...]) -> np.ndarray:
        """Return when outcomes are known: after the table's delay, or never if a row has none.

        A date among them, such as the end of a period of validity, delays them until it has passed.
        In a column with overdue dates, an empty cell delays them for ever. Otherwise the rows that
        are still hidden would be exactly those with a future date.
        """
        nodes = self.table.stored
        times = self.row_times(rows) + (nodes.delay or 0)
        for (starts, length), is_late in zip(self._outcome_dates(rows), overdue, strict=True):
            starts = np.where(is_late & np.isnan(starts), np.inf, starts)
            times = np.fmax(times, starts + length - 1)
        return np.where(has_outcomes(nodes, self.table.features(rows)), times, np.inf)

    def overdue_columns(self, rows: Any) -> tuple[bool, ...]:
        """Return whether each date among the outcomes is later than the delay in any row."""
        delay = self.table.stored.delay or 0
        dates = self._outcome_dates(rows)
        return tuple(bool((starts > self.row_times(rows) + delay).any()) for starts, _ in dates)

    def _outcome_dates(self, rows: Any) -> Iterator[tuple[np.ndarray, float]]:
        """For each date among the outcomes, yield the rows' values and the length of its period."""
        nodes = self.table.stored
        for name in nodes.outcomes if self.database.forecast.dated else ():
            encoder = nodes.encoding.columns[name]
            if isinstance(encoder, DateEncoder) and encoder.precision:
                features = self.table.features(rows)[:, nodes.encoding.spans()[name][:2]]
                days = encoder.decode(sparse.csr_array(features).toarray())
                # Rounding to the hour removes the error of float32 features.
                yield np.round(24 * days) * HOUR, encoder.precision * DAY
