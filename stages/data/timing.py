"""The timestamps of a database's rows, from their own column or inherited through a foreign key."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from ..errors import GraphmillError
from ..graph.record import Nodes
from ..io.times import TimeFormat
from ..settings.times import DAY


def are_dated(formats: Mapping[str, TimeFormat]) -> bool:
    """Check that the tables' timestamps are all dates or all plain numbers, and say which."""
    files = {time_format.dated: file for file, time_format in formats.items()}
    if len(files) > 1:
        raise GraphmillError(
            f"{files[True]} holds dates and {files[False]} plain numbers, so their rows cannot "
            "be put in order. Write both as dates, or give the `date_format` of the numbers."
        )
    return next(iter(files), True)


def _time_source(nodes: Nodes) -> str | None:
    """Return the foreign key through which a table inherits its timestamps, if it does."""
    time = nodes.encoding.table and nodes.encoding.table.time
    return time["from"] if isinstance(time, dict) else None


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


def has_time_of_day(times: np.ndarray) -> bool:
    return bool((times[np.isfinite(times)] % DAY).any())


def end_of_day(times: np.ndarray) -> np.ndarray:
    """Move each timestamp at midnight to the last tick of its day."""
    return times + (np.nan_to_num(times) % DAY == 0) * (DAY - 1)


def with_dates_at_end_of_day(tables: Mapping[str, Nodes]) -> dict[str, Nodes]:
    """Move the tables that have only dates to the end of each day.

    Such a row may be from any moment of its day, so it would leak to an example earlier that day.
    """
    moved = dict(tables)
    for name, nodes in tables.items():
        times = nodes.times
        if times is not None and nodes.encoding.time_format and not has_time_of_day(times):
            encoding = replace(nodes.encoding, ends_days=True)
            moved[name] = replace(nodes, times=end_of_day(times), encoding=encoding)
    return with_inherited_times(moved)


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


def untimed_tables(tables: Mapping[str, Nodes]) -> list[str]:
    """List the tables that can leak the future, because their rows may be later than they seem.

    An inherited timestamp is trusted unless rows with their own timestamps have the same parent:
    an account keeps gaining rows after it is opened, while a race gets all its results at once.
    """
    parents = {
        name: nodes.links[key].referenced_table
        for name, nodes in tables.items()
        if (key := _time_source(nodes))
    }
    timed = [n for name, n in tables.items() if n.times is not None and name not in parents]
    growing_parents = {link.referenced_table for nodes in timed for link in nodes.links.values()}
    return [
        name
        for name, nodes in tables.items()
        if (nodes.times is None and (nodes.links or nodes.cells))
        or parents.get(name) in growing_parents
    ]
