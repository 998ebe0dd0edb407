"""Point-in-time features of the examples of a forecast, for boosted trees.

An example's anchors are its own row and the rows that its foreign keys lead to. The columns are:

    anchors   their own features, and their outcomes once those are known
    one hop   windowed aggregates of the rows that reference an anchor
    pairs     the same for the rows that reference two anchors, in either order
    two hops  the same for the parents and the children of the one-hop rows, and for the other
              children of the latest one's parents

Groups of columns are added in that order until their number reaches `MAX_COLUMNS`.
"""

from collections.abc import Iterator
from itertools import permutations
from typing import NamedTuple

import numpy as np

from ...encoders.date import PERIODS
from ...graph.view import View
from ...sampling.history import ForeignKey, History, Route, timeline_of
from ...settings.times import DAY, ticks
from ...storage.artifact import Arrays
from ...transforms.column_values import ColumnValues, frequent_features
from ...transforms.compression import MAX_FIT_ROWS
from ..boosting import TreeSettings
from .base import LabelledFeaturiser
from .windows import Detail, Summary

# The maximum number of features per encoded column, in an anchor and in a full or brief summary.
MAX_ANCHOR_FEATURES = 64
MAX_FULL_FEATURES = 6
MAX_BRIEF_FEATURES = 2
MAX_COLUMNS = 600
CHUNK_CELLS = 2**27
# A summary also aggregates over the last 1, 4 and 16 rows.
LATEST_ROWS = (1, 4, 16)
# The default windows, as multiples of the label's window or else of the training period.
LABEL_WINDOWS = (1 / 4, 1, 3, 12)
SPAN_WINDOWS = (1 / 864, 1 / 144, 1 / 24, 1 / 4)
PARTS = ("features", "outcomes")


def fit_history_featuriser(view: View, examples: np.ndarray, settings: TreeSettings) -> Arrays:
    """Learn the arrays of a `HistoryFeaturiser` from the rows before the last training example."""
    history = History(view)
    cutoff = history.cutoffs(examples).max()
    forecast = history.forecast
    windows = sorted(ticks(window, forecast.dated, "windows") for window in settings.windows)
    factors = LABEL_WINDOWS if forecast.within else SPAN_WINDOWS
    windows = windows or [factor * (forecast.within or forecast.span) for factor in factors]
    arrays = {"windows": np.array(windows)}
    for number, (table, rows) in enumerate(history.rows_before(cutoff)):
        rows = rows[:: 1 + len(rows) // MAX_FIT_ROWS]
        samples = history.features(table, rows), history.outcomes(table, rows, cutoff)[0]
        for part, spans, sample in zip(PARTS, history.columns(table), samples, strict=True):
            arrays[f"{part}/{number}"] = frequent_features(history.encoders[table], spans, sample)
    blocks = _FeatureBlocks(history, settings, arrays, examples[:1])
    return arrays | {"width": np.array(sum(block.shape[1] for block in blocks))}


class HistoryFeaturiser(LabelledFeaturiser):
    def rows(self, view: View, nodes: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        history = History(view)
        width = int(self.arrays["width"])
        # Examples of one entity share a chunk, so that its history is read once.
        keys = history.keys_from(history.forecast.table)[:1]
        entities = [history.parents(key, nodes, history.cutoffs(nodes)) for key in keys]
        order = np.lexsort([nodes, *entities])
        for indices in np.array_split(order, 1 + len(nodes) * width // CHUNK_CELLS):
            matrix = np.empty((width, len(indices)), np.float32)
            start = 0
            for block in _FeatureBlocks(history, self.settings, self.arrays, nodes[indices]):
                matrix[start : start + block.shape[1]] = block.T
                start += block.shape[1]
            matrix[np.isinf(matrix)] = np.nan
            yield indices, matrix.T


class _Anchor(NamedTuple):
    """For each example, the row of a table that is `distance` foreign keys away, or −1."""

    table: str
    rows: np.ndarray
    distance: int


class _FeatureBlocks:
    """Iterates over the features of k examples, as (examples, columns) blocks."""

    def __init__(
        self, history: History, settings: TreeSettings, arrays: Arrays, examples: np.ndarray
    ) -> None:
        self._history = history
        self._settings = settings
        self._arrays = arrays
        self._root = _Anchor(history.forecast.table, examples, 0)
        self._times = history.example_times(examples)
        self._cutoffs = history.cutoffs(examples)
        windows = arrays["windows"].tolist()
        self._full = Detail(windows, LATEST_ROWS, totals=True)
        self._brief = Detail(windows[1::2], LATEST_ROWS[1:2], totals=False)

    def __iter__(self) -> Iterator[np.ndarray]:
        width = 0
        for group in self._groups():
            if width >= MAX_COLUMNS:
                return
            for block in group:
                width += block.shape[1]
                yield block

    def _groups(self) -> Iterator[Iterator[np.ndarray]]:
        """Yield groups of blocks, those most likely to be useful first."""
        history = self._history
        anchors = self._anchors()
        parents = [anchor for anchor in anchors if anchor.distance == 1]
        yield self._anchor_columns(anchors if self._settings.graph else [self._root, *parents])
        if not self._settings.graph:
            return
        joins = [(anchor, key) for anchor in anchors for key in history.keys_to(anchor.table)]
        near_joins = [(anchor, key) for anchor, key in joins if anchor.distance <= 1]
        for anchor, key in near_joins:
            yield self._summarise(self._children(anchor, key), anchor.rows, self._full)
        yield self._pair_blocks(parents)
        if self._settings.labels and history.columns(self._root.table)[1]:
            route = history.all_rows(self._root.table)
            yield self._outcome_blocks(route, np.zeros(len(self._cutoffs), np.int64), self._brief)
        for anchor, key in joins[len(near_joins) :]:
            yield self._summarise(self._children(anchor, key), anchor.rows, self._brief)
        for anchor, key in near_joins:
            yield self._two_hop_blocks(anchor, key)
        for anchor, key in near_joins:
            yield from self._siblings_of_latest(anchor, key)

    def _anchors(self) -> list[_Anchor]:
        # A row under `targets` has only a key to its entity, so one more hop is followed.
        hops = 3 if self._history.forecast.origin == "targets" else 2
        anchors = [self._root]
        for anchor in anchors:
            for key in self._history.keys_from(anchor.table) if anchor.distance < hops else ():
                rows = self._history.parents(key, anchor.rows, self._cutoffs)
                anchors.append(_Anchor(key.referenced_table, rows, anchor.distance + 1))
        return anchors

    def _anchor_columns(self, anchors: list[_Anchor]) -> Iterator[np.ndarray]:
        history = self._history
        days = self._times / DAY
        yield np.column_stack([days, self._times - self._cutoffs])
        if history.forecast.dated:
            yield np.column_stack([days % period for period in PERIODS])
        for table, rows, distance in anchors:
            values = self._column_values(table, "features", MAX_ANCHOR_FEATURES)
            x = values(history.features(table, rows))
            x[:, rows < 0] = np.nan
            if history.forecast.dated:  # unlike a date, an age generalises to later examples
                x[values.is_date] = days - x[values.is_date]
            yield x.T
            if distance and history.is_timed(table):
                yield (self._cutoffs - history.times(table, rows))[:, None]
            if distance and self._reads_outcomes(table):
                outcomes, is_known = history.outcomes(table, rows, self._cutoffs)
                y = self._column_values(table, "outcomes", MAX_ANCHOR_FEATURES)(outcomes)
                yield np.where(is_known, y, np.nan).T

    def _children(self, anchor: _Anchor, key: ForeignKey) -> Route:
        mask = np.zeros(self._history.sizes[anchor.table] + 1, bool)
        mask[anchor.rows] = True
        return self._history.children(key, mask[:-1])

    def _pair_blocks(self, anchors: list[_Anchor]) -> Iterator[np.ndarray]:
        history = self._history
        for (i, first), (j, second) in permutations(enumerate(anchors), 2):
            for key in history.keys_to(first.table):
                keys = history.keys_from(key.table)
                for next_key in keys[keys.index(key) + 1 :]:
                    is_duplicate = history.is_symmetric(key.table) and j < i
                    if next_key.referenced_table == second.table and not is_duplicate:
                        route, owners = history.join_pairs((key, next_key), first.rows, second.rows)
                        yield from self._summarise(route, owners, self._brief._replace(latest=[1]))

    def _two_hop_blocks(self, anchor: _Anchor, key: ForeignKey) -> Iterator[np.ndarray]:
        history = self._history
        route = self._children(anchor, key)
        for next_key in self._other_keys(key):
            parents = history.join_parents(route, next_key)
            is_timed = history.is_timed(key.table) or history.is_timed(next_key.referenced_table)
            yield from self._feature_blocks(parents, anchor.rows, self._brief, is_timed, False)
            yield from self._outcome_blocks(parents, anchor.rows, self._brief)
        for next_key in history.keys_to(key.table):
            children = history.join_children(route, next_key)
            detail = self._brief._replace(totals=True)
            yield from self._summarise(children, anchor.rows, detail, history.is_timed(key.table))

    def _siblings_of_latest(
        self, anchor: _Anchor, key: ForeignKey
    ) -> Iterator[Iterator[np.ndarray]]:
        """Summarise the latest child's siblings, such as the results of a driver's current team."""
        history = self._history
        if history.is_symmetric(key.table):
            return
        timeline = timeline_of(self._children(anchor, key))
        rows = Summary(timeline, anchor.rows, self._cutoffs, self._brief).last_rows()
        for next_key in self._other_keys(key):
            parent = _Anchor(
                next_key.referenced_table, history.parents(next_key, rows, self._cutoffs), 2
            )
            for child_key in (
                () if history.is_timed(parent.table) else history.keys_to(parent.table)
            ):
                yield self._summarise(self._children(parent, child_key), parent.rows, self._brief)

    def _other_keys(self, key: ForeignKey) -> list[ForeignKey]:
        return [next_key for next_key in self._history.keys_from(key.table) if next_key != key]

    def _summarise(
        self, route: Route, owners: np.ndarray, detail: Detail, is_timed: bool = False
    ) -> Iterator[np.ndarray]:
        is_timed = is_timed or self._history.is_timed(route.table)
        yield from self._feature_blocks(route, owners, detail, is_timed, with_counts=True)
        yield from self._outcome_blocks(route, owners, detail)

    def _feature_blocks(
        self, route: Route, owners: np.ndarray, detail: Detail, is_timed: bool, with_counts: bool
    ) -> Iterator[np.ndarray]:
        limit = MAX_FULL_FEATURES if detail.totals else MAX_BRIEF_FEATURES
        values = self._column_values(route.table, "features", limit)
        if not (len(values) or with_counts):
            return
        detail = detail if is_timed else detail._replace(windows=[], latest=[])
        summary = Summary(timeline_of(route), owners, self._cutoffs, detail)
        if with_counts:
            yield from summary.counts()
        blocks = summary.aggregates(
            lambda rows: values(self._history.features(route.table, rows)), values.is_amount
        )
        yield from self._with_dates_as_ages(blocks, values)

    def _outcome_blocks(
        self, route: Route, owners: np.ndarray, detail: Detail
    ) -> Iterator[np.ndarray]:
        if not self._reads_outcomes(route.table):
            return
        history = self._history
        values = self._column_values(route.table, "outcomes", MAX_FULL_FEATURES)
        timeline = timeline_of(history.with_outcome_times(route))
        summary = Summary(timeline, owners, self._cutoffs, detail)
        # All outcomes are read here. The timeline hides those that an example cannot know yet.
        blocks = summary.aggregates(
            lambda rows: values(history.outcomes(route.table, rows, np.inf)[0]),
            values.is_amount | (detail.totals & ~values.is_date),
        )
        yield from self._with_dates_as_ages(blocks, values)

    def _with_dates_as_ages(
        self, blocks: list[np.ndarray], values: ColumnValues
    ) -> Iterator[np.ndarray]:
        are_dates = values.is_date & self._history.forecast.dated
        for block, is_date in zip(blocks, are_dates, strict=True):
            yield self._cutoffs[:, None] / DAY - block if is_date else block

    def _reads_outcomes(self, table: str) -> bool:
        return self._settings.labels and bool(self._history.columns(table)[1])

    def _column_values(self, table: str, part: str, limit: int) -> ColumnValues:
        history = self._history
        spans = history.columns(table)[PARTS.index(part)]
        feature_indices = self._arrays[f"{part}/{list(history.sizes).index(table)}"]
        return ColumnValues(history.encoders[table], spans, feature_indices, limit)
