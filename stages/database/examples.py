"""What names the examples of a database in an output."""

import numpy as np
import pyarrow as pa

from graphmill.graph.record import Graph
from graphmill.tables.times import time_column


def example_names(database: Graph, examples: np.ndarray) -> pa.Table:
    """The `id` of a row or of a target's entity, or an edge's `source` and `target`; and the `time`.

    A row without an id, such as an edge, also has its number in its file as `row`.
    """
    forecast = database.forecast
    rows = database.examples
    assert forecast and rows.times is not None
    columns = {}
    titles = {"nodes": [], "targets": ["id"], "edges": ["source", "target"]}[forecast.origin]
    for title, link in zip(titles, rows.links.values(), strict=False):
        columns[title] = database.node_types[link.target].ids.take(link.rows[examples])
    is_keyed = bool(rows.encoding.settings.get("key"))
    if is_keyed:
        columns["id"] = rows.ids.take(examples)
    times = rows.times[examples]
    timed = np.isfinite(times)
    shown = time_column(np.where(timed, times, 0), forecast.dated)
    columns["time"] = shown.take(pa.array(np.arange(len(times)), mask=~timed))
    if not is_keyed and forecast.origin != "targets":
        columns["row"] = rows.ids.take(examples).cast(pa.int64())
    return pa.table(columns)
