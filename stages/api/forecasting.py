"""What a saved forecast answers as of some time, with any new rows of its tables."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ..data.new_tables import read_new_rows
from ..data.reuse import NewFiles, typed_path
from ..data.timing import beginnings
from ..data.updates import next_time, with_example_times, with_new_rows, with_targets
from ..errors import GraphmillError
from ..graph.database import Database
from ..graph.record import Graph
from ..graph.view import View, whole_view
from ..io.ids import id_order
from ..io.table import TEXT, Table, quoted
from ..io.times import TimeFormat, read_times, spelled_time

log = logging.getLogger(__name__)


class Question(NamedTuple):
    """A view of a database, and the examples to predict for."""

    view: View
    examples: np.ndarray


def asked(
    database: Database, files: NewFiles, pairs: str | None, flags: Mapping[str, Any], at: str | None
) -> Question:
    """Nothing from `at` on is seen, and an example that has no time of its own gets that one."""
    forecast = database.forecast
    if (forecast.origin == "edges") != bool(pairs):
        advice = "Leave out --pairs" if pairs else "Give the edges to predict for with --pairs"
        raise GraphmillError(f"The model forecasts {_subject(database)}. {advice}.")
    if files.matrices:
        raise GraphmillError("A forecast reads no feature file. Leave out --feature-file.")
    named = [_typed(database, file, "nodes") for file in files.nodes]
    named += [_typed(database, file, "edges") for file in files.edges]
    named += [_typed(database, pairs, "edges", forecast.table)] if pairs else []
    database, positions = with_new_rows(
        database, [read_new_rows(database, name, path, flags) for name, path in named]
    )
    given = [(name, rows) for (name, _), rows in zip(named, positions, strict=True)]

    time = next_time(database) if at is None else read_time(at, database)
    examples = given[-1][1] if pairs else _rows_of(forecast.table, given)
    if len(examples):
        database = with_example_times(database, examples, time)
    elif forecast.origin == "targets":
        database, examples = with_targets(database, _entities(database, given, time), time)
    else:
        raise GraphmillError(f"Give the rows to predict for, with --nodes {forecast.table}=FILE.")
    if at is None and (database.example_times[examples] == time).any():
        shown = spelled_time(time, forecast.dated)
        log.info("Predicting as of %s, after the latest row. --at sets another time.", shown)
    return Question(as_of(database, at), examples)


def refuse_time(graph: Graph, at: str | None) -> None:
    if at is not None and not isinstance(graph, Database):
        raise GraphmillError("The model is no forecast, so it knows no time. Leave out --at.")


def as_of(database: Database, at: str | None) -> View:
    view = whole_view(database)
    return view if at is None else replace(view, horizons=read_time(at, database))


def read_time(at: str, database: Database) -> float:
    """A time that the user gives, in ticks. A date is in ISO form or in that of the tables."""
    dated = database.forecast.dated
    tables = (database.examples, *database.node_types.values())
    stored = next(t.encoding.settings for t in tables if t.encoding.settings.get("time_format"))
    form = None if re.match(r"\d{4}-\d\d-\d\d", at) else stored["date_format"]
    cells = pa.table({"time": pa.array([at], TEXT)})
    table = Table("--at", cells, np.ones(1, np.int64), date_format=form)
    try:
        return float(read_times(table["time"], TimeFormat(*stored["time_format"]))[0][0])
    except GraphmillError:
        example = spelled_time(next_time(database), dated)
        raise GraphmillError(f"--at {quoted(at)} is not a time such as {example}.") from None


def _subject(database: Database) -> str:
    if database.forecast.origin != "targets":
        return f"rows of {database.forecast.table}"
    return f"for each {database.entities}"


def _typed(
    database: Database, argument: str, flag: str, name: str | None = None
) -> tuple[str, str]:
    """The table and the path. The table may go without saying where the flag has only one."""
    origins = {key: t.encoding.settings.get("origin") for key, t in database.node_types.items()}
    likely = [key for key, origin in origins.items() if origin == flag]
    typed, path = typed_path(argument, origins)
    if not (name or typed) and len(likely) != 1:
        tables = [key for key, origin in origins.items() if origin]
        raise GraphmillError(
            f"The model knows the tables {', '.join(tables)}. Say which one {argument} holds, as "
            f"in --{flag} {(likely or tables)[0]}=FILE."
        )
    if not Path(path).exists():
        raise GraphmillError(f"There is no file {path}.")
    return name or typed or likely[0], path


def _rows_of(table: str, given: Sequence[tuple[str, np.ndarray]]) -> np.ndarray:
    return np.concatenate([np.empty(0, np.int64), *(rows for name, rows in given if name == table)])


def _entities(
    database: Database, given: Sequence[tuple[str, np.ndarray]], time: float
) -> np.ndarray:
    """Those that the new tables list, or else all that exist before that time."""
    entities = database.node_types[database.entities]
    if features := list(database.examples.encoding.columns.keys() - {*database.examples.outcomes}):
        log.warning(
            "The examples are scored without %s. To give those, pass --nodes targets=FILE.",
            ", ".join(sorted(features)),
        )
    tables = {name: t for name, t in database.node_types.items() if t is not database.examples}
    began = beginnings(database.entities, tables)
    is_later = np.isfinite(began) & (began >= time)
    rows = _rows_of(database.entities, given)
    if count := is_later[rows].sum():
        log.warning("%s of the given ids begin after that time, and have no history.", count)
    if len(rows):
        return rows
    rows = id_order(entities.ids)
    rows = rows[~is_later[rows]]
    if not len(rows):
        raise GraphmillError(
            f"No {database.entities} exists before that time. Choose a later --at."
        )
    return rows
