"""The timestamps of a database's rows, from their own column or inherited through a foreign key."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from ..errors import GraphmillError
from ..graph.encoding import Encoding
from ..graph.record import Nodes
from ..io.periods import add_months, day_of_month
from ..settings.times import DAY, HOUR

# A table holds regular readings if its entities fill this fraction of its last few timestamps.
READINGS_FRACTION = 0.8
N_READINGS = 4
SAMPLE_ROWS = 10_000


def time_source(nodes: Nodes) -> str | None:
    """Return the foreign key through which a table inherits its timestamps, if it does."""
    time = nodes.encoding.table and nodes.encoding.table.time
    return time["from"] if isinstance(time, dict) else None


def clock_table(name: str, tables: Mapping[str, Nodes]) -> str:
    """Return the table whose own timestamps a table has, which is itself unless it inherits."""
    key = time_source(tables[name])
    return clock_table(tables[name].links[key].referenced_table, tables) if key else name


def with_inherited_times(tables: Mapping[str, Nodes]) -> dict[str, Nodes]:
    """Fill in the timestamps of the tables whose settings say `time: {from: COLUMN}`."""

    def times_of(name: str, inheriting_tables: tuple[str, ...]) -> np.ndarray | None:
        if not (key := time_source(tables[name])):
            return tables[name].times
        if name in inheriting_tables:
            raise GraphmillError(
                f"The tables {', '.join(inheriting_tables)} inherit their timestamps in a cycle."
            )
        link = tables[name].links[key]
        parent_times = times_of(link.referenced_table, (*inheriting_tables, name))
        if parent_times is None:
            raise GraphmillError(
                f"{name} inherits its timestamps from {link.referenced_table}, which has no `time`."
            )
        # A row whose parent has no timestamp could be from any time, so no example may see it.
        times = np.r_[parent_times, np.inf][link.rows]
        return np.where(np.isfinite(times), times, np.inf)

    return {name: replace(nodes, times=times_of(name, ())) for name, nodes in tables.items()}


def next_period(name: str, tables: Mapping[str, Nodes]) -> float:
    """Return when the first unobserved period starts, in a table of totals or regular readings.

    For a log of events, whose last period may be incomplete, this is −∞.
    """
    nodes = tables[name]
    assert nodes.times is not None
    encoding = tables[clock_table(name, tables)].encoding
    return period_after(encoding, latest_times(nodes.times), holds_readings(nodes, nodes.times))


def latest_times(times: np.ndarray) -> np.ndarray:
    """Return the last `N_READINGS` distinct finite timestamps, after −∞ for any that is lacking."""

    def last_of(times: np.ndarray) -> np.ndarray:
        distinct = np.unique(times[np.isfinite(times)])
        return np.concatenate([np.full(N_READINGS, -np.inf), distinct])[-N_READINGS:]

    if len(times) <= SAMPLE_ROWS:
        return last_of(times)
    # A sample's last timestamps bound the table's, so only a few rows are sorted.
    return last_of(times[times >= last_of(times[:: len(times) // SAMPLE_ROWS])[0]])


def holds_readings(nodes: Nodes, times: np.ndarray) -> bool:
    """Check that most entities have exactly one row at each of the last of a table's `times`."""
    latest = latest_times(times)
    if np.isinf(latest[0]) or not nodes.links:
        return False
    rows = np.flatnonzero((times >= latest[0]) & (times <= latest[-1]))
    entities = np.zeros(len(rows), np.int64)
    for link in nodes.links.values():
        entities = np.unique(entities * 2**32 + link.rows[rows], return_inverse=True)[1]
    cells = np.bincount(entities * N_READINGS + latest.searchsorted(times[rows]))
    return bool(
        cells.max() == 1 and len(rows) >= READINGS_FRACTION * N_READINGS * (entities.max() + 1)
    )


def period_after(encoding: Encoding, times: np.ndarray, is_readings: bool) -> float:
    """Return the `next_period` of a table from its `latest_times`."""
    if encoding.ends_days and encoding.precision.length > DAY:
        return times[-1] + 1
    if not is_readings:
        return -np.inf
    if encoding.ends_days:
        return times[-1] + 1
    gaps = np.diff(times)
    days = np.round(times / DAY)
    # These are the first or the last days of months.
    for day in days, days + 1:
        if (day_of_month(day) == 1).all() and gaps.min() > DAY:
            return times[-1] + DAY * (add_months(day, round(gaps[-1] / DAY / 30.4)) - day)[-1]
    # Daylight saving time may change a gap by an hour, and a weekend skips two days.
    is_regular = np.ptp(gaps) <= HOUR * (gaps.min() >= DAY - HOUR) or np.median(gaps) == DAY
    return times[-1] + np.median(gaps) if is_regular else -np.inf


def first_seen(
    entity: str, tables: Mapping[str, Nodes], events: Iterable[tuple[np.ndarray, np.ndarray]] = ()
) -> np.ndarray:
    """Return each entity's own timestamp, else that of the first row that refers to it, else +∞.

    `events` has further rows to count, as pairs of their entities (or −1) and their timestamps.
    """
    referring = [
        (link.rows, rows.times)
        for rows in tables.values()
        for link in rows.links.values()
        if link.referenced_table == entity and rows.times is not None
    ]
    first = np.full(len(tables[entity]), np.inf)
    for entities, times in (*referring, *events):
        usable = (entities >= 0) & np.isfinite(times)
        np.minimum.at(first, entities[usable], times[usable])
    explicit = tables[entity].times
    return first if explicit is None else np.where(np.isfinite(explicit), explicit, first)
