"""Point-in-time access to linked tables. Every model reads rows through it, to prevent leakage.

An example has a cut-off time: its timestamp, or the view's cut-off if that is earlier. At every hop
it sees only rows from strictly before the cut-off (see `is_before`). It sees their outcomes, the
columns that are filled in later, only if those were also known before it. Of its own row it sees
only the features. A row's parent is the row that its foreign key references.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..data.timing import clock_table
from ..encoders.base import ScalarEncoder
from ..encoders.date import DateEncoder
from ..graph.record import FeatureMatrix, Nodes
from ..graph.view import View
from ..settings.times import DAY, HOUR
from .timeline import Route, Timeline, is_before, timeline_of


class ForeignKey(NamedTuple):
    """A foreign key: `column` of `table` references the rows of `referenced_table`."""

    table: str
    column: str
    referenced_table: str


class History:
    """Point-in-time access to the linked tables of a view. The row index −1 means no row."""

    def __init__(self, view: View) -> None:
        database = view.database
        assert database
        self.forecast = database.forecast
        self.is_seen = database.is_seen
        self._database = database
        self._tables = database.node_types
        self._view_cutoffs = np.broadcast_to(view.cutoffs, len(database.examples))
        self.sizes = {name: len(nodes) for name, nodes in self._tables.items()}
        self.encoders = {name: nodes.encoding.columns for name, nodes in self._tables.items()}
        self._keys = [
            ForeignKey(name, column, link.referenced_table)
            for name, nodes in self._tables.items()
            for column, link in nodes.links.items()
        ]
        self._columns: dict[str, tuple[dict[str, np.ndarray], dict[str, np.ndarray]]] = {}
        self._known_times: dict[str, np.ndarray] = {}
        self._timelines: dict[ForeignKey, Timeline] = {}

    def keys_from(self, table: str) -> list[ForeignKey]:
        return [key for key in self._keys if key.table == table]

    def keys_to(self, table: str) -> list[ForeignKey]:
        """Return the foreign keys that reference a table. An undirected edge table counts once."""
        keys = (
            key for key in self._keys if key.referenced_table == table and self.is_seen(key.table)
        )
        return [key for key in keys if not self.is_symmetric(key.table) or self._is_first_key(key)]

    def is_symmetric(self, table: str) -> bool:
        return self._tables[table].symmetric

    def is_timed(self, table: str) -> bool:
        return self._tables[table].times is not None

    def times(self, table: str, rows: np.ndarray) -> np.ndarray:
        """Return the timestamps of visible rows or examples, with −∞ for a row without one."""
        times = self._tables[table].times
        if times is None:
            return np.full(len(rows), -np.inf)
        return np.where(rows < 0, -np.inf, times[rows])

    def example_times(self, examples: np.ndarray) -> np.ndarray:
        """Return the examples' timestamps. A row added only for a key gets 0, and no output."""
        return np.nan_to_num(self.times(self.forecast.table, examples), posinf=0, neginf=0)

    def cutoffs(self, examples: np.ndarray) -> np.ndarray:
        """Return the examples' cut-off times."""
        return np.minimum(self.example_times(examples), self._view_cutoffs[examples])

    def parents(self, key: ForeignKey, rows: np.ndarray, cutoffs: np.ndarray) -> np.ndarray:
        """Return the row that each of `rows` references, or −1 if it is not yet visible."""
        parents = np.where(rows < 0, -1, self._referenced_rows(key, rows))
        return np.where(
            is_before(self._visible_from(key.referenced_table, parents), cutoffs), parents, -1
        )

    def timeline(self, key: ForeignKey) -> Timeline:
        """Return the children of each row of the referenced table, sorted by time."""
        if key not in self._timelines:
            self._timelines[key] = timeline_of(self.children(key))
        return self._timelines[key]

    def children(self, key: ForeignKey, mask: np.ndarray | None = None) -> Route:
        """Join the referenced table's rows, or those in a boolean `mask`, to their children."""
        nodes = self._tables[key.table]
        mask = np.ones(self.sizes[key.referenced_table], bool) if mask is None else mask
        endpoints = [nodes.links[key.column].rows]
        if nodes.symmetric:
            left, right = (link.rows for link in nodes.links.values())
            endpoints = [left, np.where(left == right, -1, right)]
        parts = [np.flatnonzero(np.r_[mask, False][ids]).astype(np.int32) for ids in endpoints]
        owners = np.concatenate([ids[part] for ids, part in zip(endpoints, parts, strict=True)])
        rows = np.concatenate(parts)
        if nodes.symmetric:  # rows with equal timestamps keep their order in the table
            order = rows.argsort(kind="stable")
            owners, rows = owners[order], rows[order]
        return Route(key.table, len(mask), owners, rows, self._visible_from(key.table, rows))

    def all_rows(self, table: str) -> Route:
        """Return the route from a single owner to all rows of a table."""
        rows = np.arange(self.sizes[table], dtype=np.int32)
        return Route(table, 1, np.zeros_like(rows), rows, self._visible_from(table, rows))

    def join_parents(self, route: Route, key: ForeignKey) -> Route:
        """Extend a route to its rows' parents. An undirected edge's is its other endpoint."""
        parents = self._referenced_rows(key, route.rows)
        if self.is_symmetric(key.table):
            sums = sum(link.rows[route.rows] for link in self._tables[key.table].links.values())
            parents = sums - route.owners
        is_valid = parents >= 0
        times = np.maximum(
            route.times[is_valid], self._visible_from(key.referenced_table, parents[is_valid])
        )
        return Route(
            key.referenced_table, route.n_owners, route.owners[is_valid], parents[is_valid], times
        )

    def join_children(self, route: Route, key: ForeignKey) -> Route:
        """Extend a route to its rows' children. The route must reach no row twice."""
        paths = np.full(self.sizes[route.table], -1)
        paths[route.rows] = np.arange(len(route.rows))
        child_route = self.children(key, paths >= 0)
        paths = paths[child_route.owners]
        times = np.maximum(route.times[paths], child_route.times)
        return Route(key.table, route.n_owners, route.owners[paths], child_route.rows, times)

    def join_pairs(
        self, keys: tuple[ForeignKey, ForeignKey], firsts: np.ndarray, seconds: np.ndarray
    ) -> tuple[Route, np.ndarray]:
        """Join pairs of rows to the rows that reference both. Also returns each pair's owner id."""
        if self.is_symmetric(keys[0].table):
            firsts, seconds = np.minimum(firsts, seconds), np.maximum(firsts, seconds)
        width = self.sizes[keys[1].referenced_table]
        is_missing = (firsts < 0) | (seconds < 0)
        query_codes = np.where(is_missing, -1, firsts.astype(np.int64) * width + seconds)
        pairs = np.unique(np.r_[-1, query_codes])
        mask = np.zeros(self.sizes[keys[0].referenced_table] + 1, bool)
        mask[firsts] = True
        rows = np.unique(self.children(keys[0], mask[:-1]).rows)
        left, right = (self._referenced_rows(key, rows).astype(np.int64) for key in keys)
        codes = left * width + right
        owners = pairs.searchsorted(codes).clip(max=len(pairs) - 1)
        is_valid = (pairs[owners] == codes) & (right >= 0)
        times = self._visible_from(keys[0].table, rows[is_valid])
        route = Route(keys[0].table, len(pairs), owners[is_valid], rows[is_valid], times)
        return route, pairs.searchsorted(query_codes)

    def with_outcome_times(self, route: Route) -> Route:
        """Return the route with the times at which the outcomes of its rows become known."""
        times = np.maximum(route.times, self._outcome_times(route.table, route.rows))
        return route._replace(times=times)

    def columns(self, table: str) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
        """Return each column's indices within `features`, and each one's within `outcomes`."""
        if table not in self._columns:
            nodes = self._tables[table]
            spans = nodes.encoding.spans()
            features = {name: span for name, span in spans.items() if name not in nodes.outcomes}
            width = sum(map(len, features.values()))
            outcomes = {name: span - width for name, span in spans.items() if name not in features}
            self._columns[table] = features, outcomes
        return self._columns[table]

    def features(self, table: str, rows: np.ndarray) -> FeatureMatrix:
        """Return the features, without outcomes, of rows that are visible or are examples."""
        features = self._tables[table].features[rows]
        width = self._feature_width(table)
        return features if width == features.shape[1] else features[:, :width]

    def outcomes(
        self, table: str, rows: np.ndarray, cutoffs: np.ndarray | float
    ) -> tuple[FeatureMatrix, np.ndarray]:
        """Return the rows' outcomes, zeroed if unknown at the cut-off, and which are known."""
        is_known = is_before(self._outcome_times(table, rows), cutoffs) & (rows >= 0)
        outcomes = self._tables[table].features[rows][:, self._feature_width(table) :]
        if sparse.issparse(outcomes):
            return sparse.diags_array(is_known.astype(np.float32)) @ outcomes, is_known
        return np.where(is_known[:, None], outcomes, np.float32(0)), is_known

    def rows_before(self, cutoff: float) -> Iterator[tuple[str, np.ndarray]]:
        """Yield each table's name with its rows from before the cut-off."""
        for table, n_rows in self.sizes.items():
            yield table, np.flatnonzero(is_before(self.times(table, np.arange(n_rows)), cutoff))

    def _feature_width(self, table: str) -> int:
        return sum(map(len, self.columns(table)[0].values()))

    def _is_first_key(self, key: ForeignKey) -> bool:
        return key == self.keys_from(key.table)[0]

    def _referenced_rows(self, key: ForeignKey, rows: np.ndarray) -> np.ndarray:
        """Follow a foreign key. An undirected edge's first key gives its lower endpoint."""
        nodes = self._tables[key.table]
        if not nodes.symmetric:
            return nodes.links[key.column].rows[rows]
        endpoints = [link.rows[rows] for link in nodes.links.values()]
        return np.minimum(*endpoints) if self._is_first_key(key) else np.maximum(*endpoints)

    def _visible_from(self, table: str, rows: np.ndarray) -> np.ndarray:
        """Return when rows become visible: for an example's row, once its label cannot leak."""
        if self._database.holds_targets(table):
            return self._outcome_times(table, rows)
        return self._latest_times(table, rows)

    def _latest_times(self, table: str, rows: np.ndarray) -> np.ndarray:
        """Return the timestamps. Among timed examples, one with only a date ends with its day."""
        times = self.times(table, rows)
        if self._tables[clock_table(table, self._tables)].encoding.mixes_dates:
            return times + (np.nan_to_num(times) % DAY == 0) * (DAY - 1)
        return times

    def _outcome_times(self, table: str, rows: np.ndarray) -> np.ndarray:
        """Return when the rows' outcomes become known, or +∞ if they never do."""
        delay = self._tables[table].delay
        if delay is None:
            return np.full(len(rows), np.inf)
        if table not in self._known_times:
            due = self._latest_times(table, np.arange(self.sizes[table])) + delay
            self._known_times[table] = _known_times(self._tables[table], due, self.forecast.dated)
        return self._known_times[table][rows]


def _known_times(nodes: Nodes, due: np.ndarray, dated: bool) -> np.ndarray:
    """Return when the outcomes are known: at the (n,) times `due`, or never if a row has none.

    A date among them, such as the end of a period of validity, delays them until it has passed. In
    a column with overdue dates, an empty cell delays them for ever. Otherwise the rows that are
    still hidden would be exactly those with a future date.
    """
    spans = nodes.encoding.spans()
    has_outcome = np.zeros(len(nodes), bool)
    times = due
    for name in nodes.outcomes:
        encoder = nodes.encoding.columns[name]
        if isinstance(encoder, ScalarEncoder):
            has_outcome |= nodes.features[:, spans[name][1:2]].sum(axis=1) < 0.5
        else:
            has_outcome |= abs(nodes.features[:, spans[name]]).sum(axis=1) > 0
        if isinstance(encoder, DateEncoder) and encoder.precision and dated:
            days = encoder.decode(sparse.csr_array(nodes.features[:, spans[name][:2]]).toarray())
            # Rounding to the hour removes the error of float32 features.
            starts = np.round(24 * days) * HOUR
            if (starts > due).any():
                starts[np.isnan(starts)] = np.inf
            times = np.fmax(times, starts + encoder.precision * DAY - 1)
    return np.where(has_outcome, times, np.inf)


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
