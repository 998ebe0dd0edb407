"""What names the examples of a database in an output."""

from typing import Any

import numpy as np
import pyarrow as pa

from ..graph.database import Database
from ..io.times import time_column

# The other columns of a table of predictions.
TAKEN = ("time", "split", "prediction", "confidence", "row")


def linked_names(database: Database) -> dict[str, Any]:
    """By their titles in an output, the links that name an example which has no id of its own."""
    rows = database.examples
    if rows.encoding.settings.get("key"):
        return {}
    own = [f"{name} (link)" if name in TAKEN else name for name in rows.links]
    titles = {"nodes": own, "targets": ["id"], "edges": ["source", "target"]}
    return dict(zip(titles[database.forecast.origin], rows.links, strict=True))


def example_names(database: Database, examples: np.ndarray) -> pa.Table:
    """Their `id` or their `linked_names`, and their `time`.

    A row without an id, such as an edge, also has its number in its file as `row`.
    """
    forecast = database.forecast
    rows = database.examples
    columns = {}
    for title, column in linked_names(database).items():
        link = rows.links[column]
        named = link.rows[examples]
        columns[title] = database.node_types[link.target].ids.take(pa.array(named, mask=named < 0))
    is_keyed = bool(rows.encoding.settings.get("key"))
    if is_keyed:
        columns["id"] = rows.ids.take(examples)
    times = database.example_times[examples]
    timed = np.isfinite(times)
    shown = time_column(np.where(timed, times, 0), forecast.dated)
    columns["time"] = shown.take(pa.array(np.arange(len(times)), mask=~timed))
    if not is_keyed and forecast.origin != "targets":
        columns["row"] = rows.ids.take(examples).cast(pa.int64())
    return pa.table(columns)
