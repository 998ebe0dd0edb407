"""The time coverage of a database: the default cut-off of a forecast, and gaps in the history."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np

from ..errors import GraphmillError
from ..graph.database import Database, has_outcomes
from ..graph.overlay import Patch
from ..graph.record import Nodes, is_known
from ..io.times import format_time
from ..settings.times import DAY, SECOND
from .tables import NodeData
from .timing import clock_table, holds_readings, latest_times, period_after

# A table's spacing is measured on at most about this many rows.
SAMPLE_ROWS = 50_000
# A gap below this fraction of the label's window is ordinary, and so is a long weekend.
WINDOW_FRACTION = 0.1
WEEKEND = 5 * DAY
# Without a window, this fraction of the training period stands for it.
SPAN_FRACTION = 0.1


class NewTimes(NamedTuple):
    """The finite timestamps of new rows by table, and those of the rows that hold a label."""

    by_table: Mapping[str, np.ndarray] = {}
    labelled: np.ndarray = np.empty(0)


class _Spacing(NamedTuple):
    """A table's `latest_times`, a sample of its distinct days, and its longest ordinary gap."""

    latest: np.ndarray
    days: np.ndarray
    tolerance: float


class TimeCoverage:
    """Summarises a stored database's timestamps once, so that a request reads only its own."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._forecast = database.forecast
        self._tables = database.node_types
        self._events = database.examples.encoding.events
        self._label_table = self._events or database.forecast.table
        self._spacings = {
            name: self._spacing(nodes.times)
            for name, nodes in self._tables.items()
            if nodes.times is not None
        }

    @cached_property
    def is_regular(self) -> bool:
        """Whether the labels come from regular readings."""
        if self._forecast.regular is not None:
            return self._forecast.regular
        return holds_readings(self._tables[self._label_table], self._label_times)

    @cached_property
    def tolerance(self) -> float:
        """The longest gap that is ordinary in every table."""
        return min(self._tolerances.values(), default=np.inf)

    def days(self, table: str) -> np.ndarray | None:
        """Return the starts of days on which a table has rows, including its first and last."""
        return self._spacings[table].days if table in self._spacings else None

    def new_times(
        self, database: Database, tables: Sequence[NodeData], rows: Sequence[np.ndarray]
    ) -> NewTimes:
        """Collect the timestamps of the tables' `rows` in a database that includes them."""
        by_table: dict[str, np.ndarray] = {}
        labelled = np.empty(0)
        for data, indices in zip(tables, rows, strict=True):
            nodes = database.node_types[data.type]
            if nodes.times is None:
                continue
            indices = indices[np.isfinite(nodes.times[indices])]
            times = nodes.times[indices]
            by_table[data.type] = np.concatenate([by_table.get(data.type, times[:0]), times])
            if data.type == self._label_table:
                labelled = np.concatenate([labelled, times[self._has_label(nodes, indices)]])
        return NewTimes(by_table, labelled)

    def next_time(self, new: NewTimes = NewTimes()) -> float:  # noqa: B008
        """Return the first midnight after the label's rows, or the next second if they have times.

        For regular readings, it is no earlier than the first unobserved one.
        """
        periods = []
        for name in [self._events] if self._events else self._activity:
            latest = new.by_table.get(name, np.empty(0)).max(
                initial=self._spacings[name].latest[-1]
            )
            encoding = self._tables[name].encoding
            # A period that has only begun, such as this month's statement, ends after the data.
            length = encoding.precision.length
            periods.append((latest - length * (encoding.ends_days and length > DAY), latest))
        readings = self._latest_readings
        if len(new.labelled):
            readings = latest_times(np.concatenate([readings, new.labelled]))
        encoding = self._tables[clock_table(self._label_table, self._tables)].encoding
        return max(self.after(max(periods)[1]), period_after(encoding, readings, self.is_regular))

    def is_shortened_by(self, patches: Mapping[str, Patch]) -> bool:
        """Check whether a patch moves the latest row of a table of events to an earlier time."""
        for name in patches.keys() & {*self._activity, self._label_table}:
            rows, nodes = patches[name]
            stored = cast(np.ndarray, self._tables[name].times)
            old = stored[rows[rows < len(stored)]]
            new = cast(np.ndarray, nodes.times)[: len(old)]
            if ((old == self._spacings[name].latest[-1]) & (new < old)).any():
                return True
        return False

    def after(self, time: float) -> float:
        """Return the next midnight after a date, or the next second after a time of day."""
        step = DAY if self._forecast.dated and not time % DAY else SECOND
        return float((time // step + 1) * step)

    def refuse_gaps(self, new: NewTimes, until: float, allow_gap: bool) -> None:
        """Refuse an unusually long gap in any table of events before `until`.

        With `allow_gap`, only new rows that are further apart than the history is long are refused.
        """
        if allow_gap:
            self._refuse_stray_dates(new, until)
            return
        for name, tolerance in self._tolerances.items():
            stored = self._last_times[name]
            times = np.sort(np.concatenate([stored, new.by_table.get(name, stored[:0])]))
            points = np.concatenate(
                [stored[:1], times[(times > stored[0]) & (times < until)], [until]]
            )
            # The stored tables have examples up to this time, with the history as it is.
            if until <= self._spacings[self._forecast.table].latest[-1]:
                points = points[:-1]
            if gap := self._first_gap(points, tolerance):
                first, last, length = self._describe(*gap)
                what = "the time of the forecast" if gap[1] == until else "its next row"
                raise GraphmillError(
                    f"{name} has no row between {first} and {last}, {what}. That is {length}, far "
                    "longer than any in its history, and the model would take it for inactivity. "
                    "Give the rows in between, or correct the time. If there are none, give "
                    "`allow_gap: true`."
                )

    def _refuse_stray_dates(self, new: NewTimes, until: float) -> None:
        spacings = {name: self._spacings[name] for name in (*self._activity, self._forecast.table)}
        span = max(latest[-1] - days[0] for latest, days, _ in spacings.values())
        for name, (latest, _, tolerance) in spacings.items():
            times = np.sort(new.by_table.get(name, np.empty(0)))
            times = times[(times > latest[-1]) & (times <= until)]
            if gap := self._first_gap(times, max(self._tolerances.get(name, tolerance), span)):
                _, last, length = self._describe(*gap)
                raise GraphmillError(
                    f"{name} has a row at {last}, after {length} since its other new rows. That is "
                    "longer than the whole history, so it is a typing error. Correct it, or remove "
                    "the row."
                )

    @staticmethod
    def _first_gap(times: np.ndarray, tolerance: float) -> list[float]:
        """Return the first two adjacent times that are over `tolerance` apart, or an empty list."""
        gaps = np.flatnonzero(times[1:] - times[:-1] > tolerance)
        return times[gaps[0] : gaps[0] + 2].tolist() if len(gaps) else []

    def _describe(self, start: float, end: float) -> tuple[str, str, str]:
        """Format a gap's start, end and length."""
        dated = self._forecast.dated
        unit, noun = (DAY, " days") if dated else (SECOND, "")
        length = f"a gap of {(end - start) / unit:,.{3 if end - start < unit else 0}f}{noun}"
        return format_time(start, dated), format_time(end, dated), length

    @cached_property
    def _last_times(self) -> dict[str, np.ndarray]:
        """By table, the last timestamp before the default time, followed by any later ones.

        A derived label's default time ignores the other tables, whose later rows must hide no gap.
        """
        end = self.next_time()
        last_times = {name: spacing.latest[-1:] for name, spacing in self._spacings.items()}
        for name in self._activity if self._events else ():
            if last_times[name][0] >= end:
                times = cast(np.ndarray, self._tables[name].times)
                later = np.unique(times[(times >= end) & np.isfinite(times)])
                last_times[name] = np.r_[times.max(where=times < end, initial=-np.inf), later]
        return last_times

    @cached_property
    def _activity(self) -> list[str]:
        """The timed tables that record what the examples' entities do, as opposed to entities."""
        examples = self._forecast.table
        entities = {link.referenced_table for link in self._database.examples.links.values()}
        reached = {examples, *entities}
        for _ in self._tables:
            for name, nodes in self._tables.items():
                if any(link.referenced_table in reached for link in nodes.links.values()):
                    reached.add(name)
        timed = [name for name, s in self._spacings.items() if np.isfinite(s.latest[-1])]
        # The latest targets are a whole window older than the rows that their labels came from.
        timed = [name for name in timed if not self._database.holds_targets(name)] or [examples]
        return [name for name in timed if name in reached - (entities - {examples})] or timed

    @cached_property
    def _tolerances(self) -> dict[str, float]:
        """The longest ordinary gap of each table that is an input and has not ended before."""
        examples, nodes = self._forecast.table, self._database.examples
        tolerances = {name: self._spacings[name].tolerance for name in self._activity}
        if nodes.delay is not None:
            tolerances[examples] = self._spacings[examples].tolerance + nodes.delay
        elif len(tolerances) > 1 or not nodes.links or self._database.holds_targets(examples):
            # Without their outcomes, earlier examples matter only if there are no other events.
            tolerances.pop(examples, None)
        end = self.next_time()
        return {n: gap for n, gap in tolerances.items() if end - self._last_times[n][0] <= gap}

    @cached_property
    def _label_times(self) -> np.ndarray:
        """The timestamps of the label's table, with −∞ for an example that has no label."""
        nodes = self._tables[self._label_table]
        times = cast(np.ndarray, nodes.times)
        return times if self._events else np.where(self._has_label(nodes), times, -np.inf)

    @cached_property
    def _latest_readings(self) -> np.ndarray:
        if self._events:
            return self._spacings[self._events].latest
        return latest_times(self._label_times)

    def _has_label(self, nodes: Nodes, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return the mask of labelled rows. One added after training has it among its outcomes."""
        if self._events:
            return np.ones(len(nodes.labels[rows]), bool)
        return is_known(nodes.labels[rows]) | has_outcomes(nodes, nodes.features[rows])

    def _spacing(self, times: np.ndarray) -> _Spacing:
        latest = latest_times(times)
        sample = np.concatenate([times[:: 1 + len(times) // SAMPLE_ROWS], latest])
        sample = np.sort(sample[np.isfinite(sample)])
        # Only the later half counts, since a history often starts sparsely.
        distinct = np.unique(sample)
        recent = distinct[distinct >= sample[len(sample) // 2 :][:1].min(initial=np.inf)]
        gaps = np.sort(np.diff(recent if len(recent) > 10 else distinct))
        tolerance = np.inf
        if len(gaps):
            # The longest gap may be one that the user allowed. This is 1.5 periods for regular
            # readings, and about three times the longest gaps for events at random times.
            long, typical = gaps[-2:][0], gaps[len(gaps) // 2]
            tolerance = max(3 * long - 1.5 * typical, 1.5 * typical)
        window = self._forecast.within or SPAN_FRACTION * self._forecast.span
        floor = max(WINDOW_FRACTION * window, min(window, WEEKEND) * self._forecast.dated)
        return _Spacing(latest, np.unique(distinct // DAY) * DAY, max(tolerance, floor))
