"""The times of a database's rows, from a column of their own or from the row that a link names."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from graphmill.errors import GraphmillError
from graphmill.graph.record import Nodes
from graphmill.tables.times import TimeFormat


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
