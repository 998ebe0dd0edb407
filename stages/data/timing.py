"""The times of a database's rows, from a column of their own or from the row that a link names."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from ..errors import GraphmillError
from ..graph.record import Nodes
from ..io.times import TimeFormat
from ..settings.times import DAY

# The entity of each of some rows, or −1, and its time.
Dated = tuple[np.ndarray, np.ndarray]


def are_dated(formats: Mapping[str, TimeFormat]) -> bool:
    """Whether the times of these columns, by their titles, are dates. All must agree."""
    titles = {written.dated: title for title, written in formats.items()}
    if len(titles) > 1:
        raise GraphmillError(
            f"{titles[True]} holds dates and {titles[False]} plain numbers, so their rows cannot "
            "be put in order. Write both as dates, or give the `date_format` of the numbers."
        )
    return next(iter(titles), True)


def with_inherited_times(tables: Mapping[str, Nodes]) -> dict[str, Nodes]:
    """The tables, with the times of those whose settings say `time: {from: link}`."""
    done = dict(tables)

    def times_of(name: str, asking: tuple[str, ...]) -> np.ndarray | None:
        time = tables[name].encoding.settings.get("time")
        if not isinstance(time, dict):
            return tables[name].times
        if name in asking:
            raise GraphmillError(f"The tables {', '.join(asking)} take their time from each other.")
        link = tables[name].links[time["from"]]
        inherited = times_of(link.target, (*asking, name))
        if inherited is None:
            raise GraphmillError(f"{name} takes its time from {link.target}, which has no `time`.")
        # A row whose link leads to no time could be from any time, so no example may see it.
        times = np.r_[inherited, np.inf][link.rows]
        return np.where(np.isfinite(times), times, np.inf)

    for name, nodes in tables.items():
        done[name] = replace(nodes, times=times_of(name, ()))
    return done


def has_hours(times: np.ndarray) -> bool:
    return bool((times[np.isfinite(times)] % DAY).any())


def end_of_day(times: np.ndarray) -> np.ndarray:
    """Each bare date as its day's last tick."""
    return times + (np.nan_to_num(times) % DAY == 0) * (DAY - 1)


def with_days_ended(tables: Mapping[str, Nodes]) -> dict[str, Nodes]:
    """For examples with times of day. A row with a bare date may be from any moment of its day."""
    ended = dict(tables)
    for name, nodes in tables.items():
        settings = nodes.encoding.settings
        if nodes.times is not None and settings["time_format"] and not has_hours(nodes.times):
            encoding = replace(nodes.encoding, settings=settings | {"ends_days": True})
            ended[name] = replace(nodes, times=end_of_day(nodes.times), encoding=encoding)
    return with_inherited_times(ended)


def beginnings(
    entity: str, tables: Mapping[str, Nodes], further: Iterable[Dated] = ()
) -> np.ndarray:
    """Each entity's own time, or else that of its first linked row; infinity if it has neither."""
    linked = [
        (link.rows, rows.times)
        for rows in tables.values()
        for link in rows.links.values()
        if link.target == entity and rows.times is not None
    ]
    first = np.full(len(tables[entity]), np.inf)
    for owners, times in (*linked, *further):
        usable = (owners >= 0) & np.isfinite(times)
        np.minimum.at(first, owners[usable], times[usable])
    own = tables[entity].times
    return first if own is None else np.where(np.isfinite(own), own, first)


def latest_time(tables: Mapping[str, Nodes]) -> float:
    timed = (nodes.times for nodes in tables.values() if nodes.times is not None)
    return max(float(times.max(where=np.isfinite(times), initial=-np.inf)) for times in timed)


def untimed_tables(tables: Mapping[str, Nodes]) -> list[str]:
    """The tables with columns or links whose rows may have come later than they seem to.

    An inherited time is trusted unless rows with times of their own name the same table. An account
    goes on gaining rows after it was opened, and a race has all of its results at once.
    """
    inherited = {
        name: nodes.links[time["from"]].target
        for name, nodes in tables.items()
        if isinstance(time := nodes.encoding.settings.get("time"), dict)
    }
    timed = [
        nodes for name, nodes in tables.items() if nodes.times is not None and name not in inherited
    ]
    lasting = {link.target for nodes in timed for link in nodes.links.values()}
    return [
        name
        for name, nodes in tables.items()
        if (nodes.times is None and (nodes.links or nodes.cells)) or inherited.get(name) in lasting
    ]
