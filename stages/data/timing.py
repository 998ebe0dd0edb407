"""The timestamps of a database's rows, from their own column or inherited through a foreign key."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from ..errors import GraphmillError
from ..graph.record import Nodes
from ..io.periods import add_months, day_of_month
from ..settings.times import DAY, HOUR

# A table holds regular readings if its entities fill this fraction of its last few timestamps.
READINGS_FRACTION = 0.8
N_READINGS = 4


def _time_source(nodes: Nodes) -> str | None:
    """Return the foreign key through which a table inherits its timestamps, if it does."""
    time = nodes.encoding.table and nodes.encoding.table.time
    return time["from"] if isinstance(time, dict) else None


def clock_table(name: str, tables: Mapping[str, Nodes]) -> str:
    """Return the table whose own timestamps a table has, which is itself unless it inherits."""
    key = _time_source(tables[name])
    return clock_table(tables[name].links[key].referenced_table, tables) if key else name


def with_inherited_times(tables: Mapping[str, Nodes]) -> dict[str, Nodes]:
    """Fill in the timestamps of the tables whose settings say `time: {from: COLUMN}`."""

    def times_of(name: str, inheriting_tables: tuple[str, ...]) -> np.ndarray | None:
        if not (key := _time_source(tables[name])):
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


def next_period(name: str, tables: Mapping[str, Nodes], mask: np.ndarray | None = None) -> float:
    """Return when the first unobserved period starts, in a table of totals or regular readings.

    For a log of events, whose last period may be incomplete, this is −∞. `mask` selects rows.
    """
    nodes = tables[name]
    assert nodes.times is not None
    is_used = np.isfinite(nodes.times) & (True if mask is None else mask)
    latest = [np.inf]
    for _ in range(N_READINGS):
        latest.insert(
            0, nodes.times.max(where=is_used & (nodes.times < latest[0]), initial=-np.inf)
        )
    times = np.array(latest[:-1])
    encoding = tables[clock_table(name, tables)].encoding
    if encoding.ends_days and encoding.precision.length > DAY:
        return times[-1] + 1
    if np.isinf(times[0]) or not nodes.links:
        return -np.inf
    rows = np.flatnonzero(is_used & (nodes.times >= times[0]))
    keys = np.column_stack([link.rows[rows] for link in nodes.links.values()])
    entities = np.unique(keys, axis=0, return_inverse=True)[1]
    cells = np.bincount(entities * N_READINGS + times.searchsorted(nodes.times[rows]))
    if cells.max() > 1 or len(rows) < READINGS_FRACTION * N_READINGS * (entities.max() + 1):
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
