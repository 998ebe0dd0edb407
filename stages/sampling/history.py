"""What an example may see of a database. Every model reads its rows through this file.

An example has a moment: its own time, or its horizon in the view if that is earlier. At every hop
it sees the rows that are strictly before that moment, and their outcomes if those were known
strictly before it. The rule is `_earlier`. Of its own row it sees the features alone.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..graph.record import FeatureMatrix, Nodes
from ..graph.view import View
from ..ops.cpu.jit import kernel
from ..settings.encoders import ScalarEncoder


class Key(NamedTuple):
    """The foreign key in a column of `table`, which names rows of `target`."""

    table: str
    column: str
    target: str


class Route(NamedTuple):
    """All m ways along some links, each from one of `size` owners to one of a table's `rows`.

    `times` (m,) has the latest time on each way. It is −∞ if no row on it has one.
    """

    table: str
    size: int
    owners: np.ndarray
    rows: np.ndarray
    times: np.ndarray


class Timeline(NamedTuple):
    """A route as CSR by owner, with each owner's entries in order of time."""

    indptr: np.ndarray
    rows: np.ndarray
    times: np.ndarray

    def before(self, owners: np.ndarray, moments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where the visible entries of k owners start and stop. The owner −1 has none."""
        return _visible(self.indptr, self.times, owners.astype(np.int64, copy=False), moments)


class History:
    """Of a view of a database. Throughout, the row −1 is none."""

    def __init__(self, view: View) -> None:
        database = view.database
        assert database
        self.forecast = database.forecast
        self.is_seen = database.is_seen
        self._database = database
        self._tables = database.node_types
        self._horizons = np.broadcast_to(view.horizons, len(database.examples))
        self.sizes = {name: len(nodes) for name, nodes in self._tables.items()}
        self.encoders = {name: nodes.encoding.columns for name, nodes in self._tables.items()}
        self._keys = [
            Key(name, column, link.target)
            for name, nodes in self._tables.items()
            for column, link in nodes.links.items()
        ]
        self._columns: dict[str, tuple[dict[str, np.ndarray], dict[str, np.ndarray]]] = {}
        self._settled: dict[str, np.ndarray] = {}
        self._timelines: dict[Key, Timeline] = {}

    def keys_from(self, table: str) -> list[Key]:
        return [key for key in self._keys if key.table == table]

    def keys_to(self, table: str) -> list[Key]:
        """The first key of an undirected edge stands for both."""
        keys = (key for key in self._keys if key.target == table and self.is_seen(key.table))
        return [key for key in keys if not self.is_symmetric(key.table) or self._is_first(key)]

    def is_symmetric(self, table: str) -> bool:
        return self._tables[table].symmetric

    def is_timed(self, table: str) -> bool:
        return self._tables[table].times is not None

    def times(self, table: str, rows: np.ndarray) -> np.ndarray:
        """Of rows that are seen, or that are examples. It is −∞ for a row without one."""
        times = self._tables[table].times
        if times is None:
            return np.full(len(rows), -np.inf)
        return np.where(rows < 0, -np.inf, times[rows])

    def example_times(self, examples: np.ndarray) -> np.ndarray:
        """A row that was only added for a key has none. It gets 0, and is in no output."""
        return np.nan_to_num(self.times(self.forecast.table, examples), posinf=0, neginf=0)

    def moments(self, examples: np.ndarray) -> np.ndarray:
        return np.minimum(self.example_times(examples), self._horizons[examples])

    def parents(self, key: Key, rows: np.ndarray, moments: np.ndarray) -> np.ndarray:
        """The row that each of `rows` names, if it is visible."""
        parents = np.where(rows < 0, -1, self._named(key, rows))
        return np.where(_earlier(self._appearances(key.target, parents), moments), parents, -1)

    def timeline(self, key: Key) -> Timeline:
        """For each row of the key's target, the rows that name it."""
        if key not in self._timelines:
            self._timelines[key] = in_order(self.children(key))
        return self._timelines[key]

    def children(self, key: Key, wanted: np.ndarray | None = None) -> Route:
        """From each row of the key's target, or of a mask of those, to the rows that name it."""
        nodes = self._tables[key.table]
        wanted = np.ones(self.sizes[key.target], bool) if wanted is None else wanted
        ends = [nodes.links[key.column].rows]
        if nodes.symmetric:
            one, other = (link.rows for link in nodes.links.values())
            ends = [one, np.where(one == other, -1, other)]
        parts = [np.flatnonzero(np.r_[wanted, False][end]).astype(np.int32) for end in ends]
        owners = np.concatenate([end[part] for end, part in zip(ends, parts, strict=True)])
        rows = np.concatenate(parts)
        if nodes.symmetric:  # rows of one time keep the order of their table
            order = rows.argsort(kind="stable")
            owners, rows = owners[order], rows[order]
        return Route(key.table, len(wanted), owners, rows, self._appearances(key.table, rows))

    def everything(self, table: str) -> Route:
        """From one owner to all of a table's rows."""
        rows = np.arange(self.sizes[table], dtype=np.int32)
        return Route(table, 1, np.zeros_like(rows), rows, self._appearances(table, rows))

    def on_to_parents(self, route: Route, key: Key) -> Route:
        """The route, one link further. Along an undirected edge, that is to its other end."""
        parents = self._named(key, route.rows)
        if self.is_symmetric(key.table):
            ends = sum(link.rows[route.rows] for link in self._tables[key.table].links.values())
            parents = ends - route.owners
        kept = parents >= 0
        times = np.maximum(route.times[kept], self._appearances(key.target, parents[kept]))
        return Route(key.target, route.size, route.owners[kept], parents[kept], times)

    def on_to_children(self, route: Route, key: Key) -> Route:
        """A route that reaches no row twice, on to the rows that name those."""
        entries = np.full(self.sizes[route.table], -1)
        entries[route.rows] = np.arange(len(route.rows))
        onward = self.children(key, entries >= 0)
        entries = entries[onward.owners]
        times = np.maximum(route.times[entries], onward.times)
        return Route(key.table, route.size, route.owners[entries], onward.rows, times)

    def between(
        self, keys: tuple[Key, Key], firsts: np.ndarray, seconds: np.ndarray
    ) -> tuple[Route, np.ndarray]:
        """To the rows whose two keys name one of k pairs, and each pair's number as an owner."""
        if self.is_symmetric(keys[0].table):
            firsts, seconds = np.minimum(firsts, seconds), np.maximum(firsts, seconds)
        width = self.sizes[keys[1].target]
        asked = np.where(
            (firsts < 0) | (seconds < 0), -1, firsts.astype(np.int64) * width + seconds
        )
        pairs = np.unique(np.r_[-1, asked])
        wanted = np.zeros(self.sizes[keys[0].target] + 1, bool)
        wanted[firsts] = True
        rows = np.unique(self.children(keys[0], wanted[:-1]).rows)
        one, other = (self._named(key, rows).astype(np.int64) for key in keys)
        codes = one * width + other
        owners = pairs.searchsorted(codes).clip(max=len(pairs) - 1)
        kept = (pairs[owners] == codes) & (other >= 0)
        times = self._appearances(keys[0].table, rows[kept])
        route = Route(keys[0].table, len(pairs), owners[kept], rows[kept], times)
        return route, pairs.searchsorted(asked)

    def settled(self, route: Route) -> Route:
        """The route, with the times from which the outcomes at its end are known."""
        return route._replace(
            times=np.maximum(route.times, self._settlings(route.table, route.rows))
        )

    def columns(self, table: str) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
        """The positions of each column within `features`, and then of each within `outcomes`."""
        if table not in self._columns:
            nodes = self._tables[table]
            spans = nodes.encoding.spans()
            early = {name: span for name, span in spans.items() if name not in nodes.outcomes}
            width = sum(map(len, early.values()))
            late = {name: span - width for name, span in spans.items() if name not in early}
            self._columns[table] = early, late
        return self._columns[table]

    def features(self, table: str, rows: np.ndarray) -> FeatureMatrix:
        """Of rows that are seen, or that are examples."""
        features = self._tables[table].features[rows]
        width = self._feature_width(table)
        return features if width == features.shape[1] else features[:, :width]

    def outcomes(
        self, table: str, rows: np.ndarray, moments: np.ndarray | float
    ) -> tuple[FeatureMatrix, np.ndarray]:
        """The rows' outcomes with zeros for those not yet known, and (k,) which ones are known."""
        known = _earlier(self._settlings(table, rows), moments) & (rows >= 0)
        outcomes = self._tables[table].features[rows][:, self._feature_width(table) :]
        if sparse.issparse(outcomes):
            return sparse.diags_array(known.astype(np.float32)) @ outcomes, known
        return np.where(known[:, None], outcomes, np.float32(0)), known

    def rows_before(self, moment: float) -> Iterator[tuple[str, np.ndarray]]:
        """Each table with its rows of before that moment, to learn from."""
        for table, size in self.sizes.items():
            yield table, np.flatnonzero(_earlier(self.times(table, np.arange(size)), moment))

    def _feature_width(self, table: str) -> int:
        return sum(map(len, self.columns(table)[0].values()))

    def _is_first(self, key: Key) -> bool:
        return key == self.keys_from(key.table)[0]

    def _named(self, key: Key, rows: np.ndarray) -> np.ndarray:
        """The first end of an undirected edge is the lower row, whichever the table put first."""
        nodes = self._tables[key.table]
        if not nodes.symmetric:
            return nodes.links[key.column].rows[rows]
        ends = [link.rows[rows] for link in nodes.links.values()]
        return np.minimum(*ends) if self._is_first(key) else np.maximum(*ends)

    def _appearances(self, table: str, rows: np.ndarray) -> np.ndarray:
        """That a target exists may tell of its window, so it appears only with its label."""
        if self._database.holds_targets(table):
            return self._settlings(table, rows)
        return self.times(table, rows)

    def _settlings(self, table: str, rows: np.ndarray) -> np.ndarray:
        delay = self._tables[table].delay
        if delay is None:
            return np.full(len(rows), np.inf)
        if table not in self._settled:
            self._settled[table] = _has_outcomes(self._tables[table])
        return np.where(self._settled[table][rows], self.times(table, rows) + delay, np.inf)


def _has_outcomes(nodes: Nodes) -> np.ndarray:
    """(n,) bool: the rows in which some outcome is filled in."""
    spans = nodes.encoding.spans()
    filled = np.zeros(len(nodes), bool)
    for name in nodes.outcomes:
        if isinstance(nodes.encoding.columns[name], ScalarEncoder):
            filled |= nodes.features[:, spans[name][1:2]].sum(axis=1) < 0.5
        else:
            filled |= abs(nodes.features[:, spans[name]]).sum(axis=1) > 0
    return filled


def in_order(route: Route) -> Timeline:
    """Entries of the same time keep their order."""
    owners = route.owners.astype(np.int32, copy=False)
    rows = route.rows.astype(np.int32, copy=False)
    return Timeline(*_grouped(owners, rows, route.times, route.size))


@kernel
def _earlier(times: np.ndarray, moments: np.ndarray | float) -> np.ndarray:
    return times < moments


@kernel
def _visible(
    indptr: np.ndarray, times: np.ndarray, owners: np.ndarray, moments: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    starts = np.zeros(len(owners), np.int64)
    stops = np.zeros(len(owners), np.int64)
    for query, owner in enumerate(owners):
        if owner < 0:
            continue
        low = starts[query] = indptr[owner]
        high = indptr[owner + 1]
        while low < high:
            middle = (low + high) // 2
            if _earlier(times[middle], moments[query]):
                low = middle + 1
            else:
                high = middle
        stops[query] = low
    return starts, stops


@kernel
def _grouped(
    owners: np.ndarray, rows: np.ndarray, times: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A counting sort by owner, and then a sort by time of each list that needs one."""
    indptr = np.zeros(count + 1, np.int64)
    for owner in owners:
        indptr[owner + 1] += 1
    indptr = np.cumsum(indptr)
    ends = indptr[:-1].copy()
    listed_rows = np.empty_like(rows)
    listed_times = np.empty_like(times)
    for entry, owner in enumerate(owners):
        listed_rows[ends[owner]] = rows[entry]
        listed_times[ends[owner]] = times[entry]
        ends[owner] += 1
    for owner in range(count):
        start = indptr[owner]
        stop = indptr[owner + 1]
        for entry in range(start + 1, stop):
            if listed_times[entry] < listed_times[entry - 1]:
                order = start + np.argsort(listed_times[start:stop], kind="mergesort")
                listed_rows[start:stop] = listed_rows[order]
                listed_times[start:stop] = listed_times[order]
                break
    return indptr, listed_rows, listed_times
