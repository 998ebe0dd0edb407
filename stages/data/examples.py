"""The examples of a forecast: adding new ones to a database, and identifying them in an output."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from ..graph.database import Database
from ..graph.record import Link, Nodes
from ..io.arrays import TEXT
from ..io.times import time_column
from ..settings.tables import KEY_JOINER
from ..settings.times import DAY, SECOND
from .timing import next_period
from .upsert import copy_with, with_blank_rows

# The other columns of a table of predictions.
RESERVED_COLUMNS = ("time", "split", "prediction", "confidence", "lower", "upper", "row", "label")


def identifying_keys(database: Database) -> dict[str, str]:
    """Map output columns to the foreign keys that identify an example with no simple key."""
    examples = database.examples
    if examples.encoding.key and KEY_JOINER not in examples.encoding.key:
        return {}
    keys = [f"{name} (link)" if name in RESERVED_COLUMNS else name for name in examples.links]
    names = {"nodes": keys, "targets": ["id"], "edges": ["source", "target"]}
    return dict(zip(names[database.forecast.origin], examples.links, strict=True))


def example_names(database: Database, examples: np.ndarray) -> pa.Table:
    """Return the columns that identify examples: `id` or their foreign keys, and `time`.

    A row without a primary key, such as an edge, also gets its number in its file as `row`.
    """
    forecast = database.forecast
    table = database.examples
    columns = {}
    for name, key in identifying_keys(database).items():
        link = table.links[key]
        rows = link.rows[examples]
        columns[name] = database.node_types[link.referenced_table].ids.take(
            pa.array(rows, mask=rows < 0)
        )
    if table.encoding.key:
        columns["id"] = table.ids.take(examples)
    times = database.example_times[examples]
    has_time = np.isfinite(times)
    formatted = time_column(np.where(has_time, times, 0), forecast.dated)
    columns["time"] = formatted.take(pa.array(np.arange(len(times)), mask=~has_time))
    if not table.encoding.key and forecast.origin != "targets":
        columns["row"] = table.ids.take(examples).cast(pa.int64())
    return pa.table(columns)


def with_targets(
    database: Database, entities: np.ndarray, time: float
) -> tuple[Database, np.ndarray]:
    """Add an example at `time` for each entity, and return the database and the examples' rows."""
    nodes = database.examples
    rows = len(nodes) + np.arange(len(entities))
    nodes = with_blank_rows(nodes, pa.repeat(pa.scalar("0", TEXT), len(entities)))
    ((column, link),) = nodes.links.items()
    nodes = replace(
        nodes, links={column: Link(link.referenced_table, copy_with(link.rows, rows, entities))}
    )
    return with_default_time(database.with_examples(nodes), rows, time), rows


def with_default_time(database: Database, examples: np.ndarray, time: float) -> Database:
    """Give a timestamp to those of the examples that have none."""
    times = database.example_times
    untimed = examples[np.isinf(times[examples])]
    return database.with_examples(replace(database.examples, times=copy_with(times, untimed, time)))


def next_time(database: Database) -> float:
    """Return the first midnight after all rows, or the next second if they have times of day.

    If the labels come from regular readings, it is no earlier than the first unobserved one.
    """
    forecast = database.forecast
    tables = {name: t for name, t in database.node_types.items() if t.times is not None}
    if forecast.origin == "targets" and len(tables) > 1:
        del tables[forecast.table]
    # A period that has only begun, such as this month's statement, ends after the data does.
    _, latest = max(map(_latest_period, tables.values()))
    step = DAY if forecast.dated and not latest % DAY else SECOND
    if events := database.examples.encoding.events:
        unobserved = next_period(events, database.node_types)
    else:
        unobserved = next_period(forecast.table, database.node_types, database.examples.is_labelled)
    return max((latest // step + 1) * step, unobserved)


def _latest_period(nodes: Nodes) -> tuple[float, float]:
    """Return roughly when the period of a table's latest row starts, and the row's timestamp."""
    assert nodes.times is not None
    latest = float(nodes.times.max(where=np.isfinite(nodes.times), initial=-np.inf))
    length = nodes.encoding.precision.length
    return latest - length * (nodes.encoding.ends_days and length > DAY), latest
