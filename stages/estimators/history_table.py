"""A row of numbers for each example of a forecast, from which trees can learn what came before it.

    own columns   of its row, and of the rows that its keys lead to: its anchors
    one link      for each anchor, a summary of the rows that name it
    the pair      of the rows that name two of its anchors, in either order
    two links     of what those rows name, of what names them, and of what else names the row that
                  the latest of them names

Each kind is left out once the table is full.
"""

from collections.abc import Iterator
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np

from ..graph.database import Forecast
from ..graph.view import View
from ..sampling.history import History, Key, Route, in_order
from ..settings.encoders import PERIODS
from ..settings.times import DAY, ticks
from ..storage.artifact import Arrays
from ..transforms.column_values import ColumnValues, commonest
from ..transforms.compression import FITTED_ROWS
from .history_summary import Detail, Summary

# Of the features that one column has become: those that are read in a row, and in a summary.
MOST_OWN = 64
MOST_SUMMARISED = 6
MOST_BRIEF = 2
MOST_COLUMNS = 600
CELLS_AT_ONCE = 2**27
LATEST = (1, 4, 16)
# In lengths of a label's window, or where labels have none, of the training period.
LABEL_WINDOWS = (1 / 4, 1, 3, 12)
SPAN_WINDOWS = (1 / 864, 1 / 144, 1 / 24, 1 / 4)


def fit_history_table(view: View, examples: np.ndarray, settings: Any) -> Arrays:
    """What a `HistoryTable` must remember, from the rows of before the last training example."""
    history = History(view)
    moment = history.moments(examples).max()
    arrays = {"windows": np.array(_windows(settings, history.forecast))}
    for number, (table, rows) in enumerate(history.rows_before(moment)):
        rows = rows[:: 1 + len(rows) // FITTED_ROWS]
        samples = history.features(table, rows), history.outcomes(table, rows, moment)[0]
        for part, spans, sample in zip(_PARTS, history.columns(table), samples, strict=True):
            arrays[f"{part}/{number}"] = commonest(history.encoders[table], spans, sample)
    blocks = _Columns(history, settings, arrays, examples[:1]).blocks()
    return arrays | {"width": np.array(sum(block.shape[1] for block in blocks))}


class HistoryTable:
    """`settings` are those of `trees`, and `arrays` those of `fit_history_table`."""

    def __init__(self, settings: Any, arrays: Arrays) -> None:
        self._settings = settings
        self._arrays = arrays

    def rows(self, view: View, nodes: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Positions in `nodes`, which are examples, with their float32 rows."""
        history = History(view)
        width = int(self._arrays["width"])
        # Examples of one entity share a piece, so that its history is read once.
        keys = history.keys_from(history.forecast.table)[:1]
        entities = [history.parents(key, nodes, history.moments(nodes)) for key in keys]
        order = np.lexsort([nodes, *entities])
        for positions in np.array_split(order, 1 + len(nodes) * width // CELLS_AT_ONCE):
            table = np.empty((width, len(positions)), np.float32)
            start = 0
            for block in _Columns(history, self._settings, self._arrays, nodes[positions]).blocks():
                table[start : start + block.shape[1]] = block.T
                start += block.shape[1]
            table[np.isinf(table)] = np.nan
            yield positions, table.T


_PARTS = ("features", "outcomes")


class _Anchor(NamedTuple):
    """For each example, the row of a table that `distance` keys lead to, or −1."""

    table: str
    rows: np.ndarray
    distance: int


class _Columns:
    """The table of k examples, as (k, columns) blocks."""

    def __init__(
        self, history: History, settings: Any, arrays: Arrays, examples: np.ndarray
    ) -> None:
        self._history = history
        self._settings = settings
        self._arrays = arrays
        self._root = _Anchor(history.forecast.table, examples, 0)
        self._times = history.example_times(examples)
        self._moments = history.moments(examples)
        windows = arrays["windows"].tolist()
        self._full = Detail(windows, LATEST, totals=True)
        self._brief = Detail(windows[1::2], LATEST[1:2], totals=False)

    def blocks(self) -> Iterator[np.ndarray]:
        width = 0
        for group in self._groups():
            if width >= MOST_COLUMNS:
                return
            for block in group:
                width += block.shape[1]
                yield block

    def _groups(self) -> Iterator[Iterator[np.ndarray]]:
        """The likeliest to matter come first."""
        history = self._history
        anchors = self._anchors()
        direct = [anchor for anchor in anchors if anchor.distance == 1]
        yield self._own(anchors if self._settings.graph else [self._root, *direct])
        if not self._settings.graph:
            return
        links = [(anchor, key) for anchor in anchors for key in history.keys_to(anchor.table)]
        near = [(anchor, key) for anchor, key in links if anchor.distance <= 1]
        for anchor, key in near:
            yield self._summary(self._children(anchor, key), anchor.rows, self._full)
        yield self._pairs(direct)
        if self._settings.labels and history.columns(self._root.table)[1]:
            everyone = history.everything(self._root.table)
            yield self._outcomes(everyone, np.zeros(len(self._moments), np.int64), self._brief)
        for anchor, key in links[len(near) :]:
            yield self._summary(self._children(anchor, key), anchor.rows, self._brief)
        for anchor, key in near:
            yield self._two_links(anchor, key)
        for anchor, key in near:
            yield from self._through_the_latest(anchor, key)

    def _anchors(self) -> list[_Anchor]:
        """A target is only a pointer to its entity, so from there the keys lead one further."""
        farthest = 3 if self._history.forecast.origin == "targets" else 2
        anchors = [self._root]
        for anchor in anchors:
            for key in self._history.keys_from(anchor.table) if anchor.distance < farthest else ():
                rows = self._history.parents(key, anchor.rows, self._moments)
                anchors.append(_Anchor(key.target, rows, anchor.distance + 1))
        return anchors

    def _own(self, anchors: list[_Anchor]) -> Iterator[np.ndarray]:
        history = self._history
        days = self._times / DAY
        yield np.column_stack([days, self._times - self._moments])
        if history.forecast.dated:
            yield np.column_stack([days % period for period in PERIODS])
        for table, rows, distance in anchors:
            values = self._values(table, "features", MOST_OWN)
            own = values(history.features(table, rows))
            own[:, rows < 0] = np.nan
            if history.forecast.dated:  # how long ago a date was, which later examples share
                own[values.is_date] = days - own[values.is_date]
            yield own.T
            if distance and history.is_timed(table):
                yield (self._moments - history.times(table, rows))[:, None]
            if distance and self._reads_outcomes(table):
                outcomes, known = history.outcomes(table, rows, self._moments)
                yield np.where(known, self._values(table, "outcomes", MOST_OWN)(outcomes), np.nan).T

    def _children(self, anchor: _Anchor, key: Key) -> Route:
        wanted = np.zeros(self._history.sizes[anchor.table] + 1, bool)
        wanted[anchor.rows] = True
        return self._history.children(key, wanted[:-1])

    def _pairs(self, anchors: list[_Anchor]) -> Iterator[np.ndarray]:
        history = self._history
        for first, second in permutations(anchors, 2):
            for key in history.keys_to(first.table):
                keys = history.keys_from(key.table)
                for other in keys[keys.index(key) + 1 :]:
                    repeats = history.is_symmetric(key.table) and _follows(first, second, anchors)
                    if other.target == second.table and not repeats:
                        route, owners = history.between((key, other), first.rows, second.rows)
                        yield from self._summary(route, owners, self._brief._replace(latest=[1]))

    def _two_links(self, anchor: _Anchor, key: Key) -> Iterator[np.ndarray]:
        history = self._history
        route = self._children(anchor, key)
        for onward in self._other_keys(key):
            parents = history.on_to_parents(route, onward)
            timed = history.is_timed(key.table) or history.is_timed(onward.target)
            yield from self._features(parents, anchor.rows, self._brief, timed)
            yield from self._outcomes(parents, anchor.rows, self._brief)
        for onward in history.keys_to(key.table):
            children = history.on_to_children(route, onward)
            timed = history.is_timed(key.table)
            yield from self._summary(
                children, anchor.rows, self._brief._replace(totals=True), timed
            )

    def _through_the_latest(self, anchor: _Anchor, key: Key) -> Iterator[Iterator[np.ndarray]]:
        """A driver's last result names a team, whose results say much about the next race."""
        history = self._history
        if history.is_symmetric(key.table):
            return
        timeline = in_order(self._children(anchor, key))
        latest = Summary(timeline, anchor.rows, self._moments, self._brief).last_rows()
        for onward in self._other_keys(key):
            parent = _Anchor(onward.target, history.parents(onward, latest, self._moments), 2)
            for back in history.keys_to(parent.table) if not history.is_timed(parent.table) else ():
                yield self._summary(self._children(parent, back), parent.rows, self._brief)

    def _other_keys(self, key: Key) -> list[Key]:
        return [other for other in self._history.keys_from(key.table) if other != key]

    def _summary(
        self, route: Route, owners: np.ndarray, detail: Detail, timed: bool = False
    ) -> Iterator[np.ndarray]:
        timed = timed or self._history.is_timed(route.table)
        yield from self._features(route, owners, detail, timed, counted=True)
        yield from self._outcomes(route, owners, detail)

    def _features(
        self, route: Route, owners: np.ndarray, detail: Detail, timed: bool, counted: bool = False
    ) -> Iterator[np.ndarray]:
        values = self._values(route.table, "features", self._most(detail))
        if not (len(values) or counted):
            return
        detail = detail if timed else detail._replace(windows=[], latest=[])
        summary = Summary(in_order(route), owners, self._moments, detail)
        if counted:
            yield from summary.counts()
        blocks = summary.aggregates(
            lambda rows: values(self._history.features(route.table, rows)), values.is_amount
        )
        yield from self._with_dates_as_ages(blocks, values)

    def _outcomes(self, route: Route, owners: np.ndarray, detail: Detail) -> Iterator[np.ndarray]:
        if not self._reads_outcomes(route.table):
            return
        history = self._history
        values = self._values(route.table, "outcomes", MOST_SUMMARISED)
        summary = Summary(in_order(history.settled(route)), owners, self._moments, detail)
        # The timeline says which of them each example knows.
        blocks = summary.aggregates(
            lambda rows: values(history.outcomes(route.table, rows, np.inf)[0]),
            values.is_amount | (detail.totals & ~values.is_date),
        )
        yield from self._with_dates_as_ages(blocks, values)

    def _with_dates_as_ages(
        self, blocks: list[np.ndarray], values: ColumnValues
    ) -> Iterator[np.ndarray]:
        for block, is_date in zip(
            blocks, values.is_date & self._history.forecast.dated, strict=True
        ):
            yield self._moments[:, None] / DAY - block if is_date else block

    def _reads_outcomes(self, table: str) -> bool:
        return self._settings.labels and bool(self._history.columns(table)[1])

    def _most(self, detail: Detail) -> int:
        return MOST_SUMMARISED if detail.totals else MOST_BRIEF

    def _values(self, table: str, part: str, most: int) -> ColumnValues:
        history = self._history
        spans = history.columns(table)[_PARTS.index(part)]
        chosen = self._arrays[f"{part}/{list(history.sizes).index(table)}"]
        return ColumnValues(history.encoders[table], spans, chosen, most)


def _follows(first: _Anchor, second: _Anchor, anchors: list[_Anchor]) -> bool:
    return next(anchor for anchor in anchors if anchor is first or anchor is second) is second


def _windows(settings: Any, forecast: Forecast) -> list[float]:
    if settings.windows:
        return sorted(ticks(window, forecast.dated, "windows") for window in settings.windows)
    if forecast.within:
        return [share * forecast.within for share in LABEL_WINDOWS]
    return [share * forecast.span for share in SPAN_WINDOWS]
