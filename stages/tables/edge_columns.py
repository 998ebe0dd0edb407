"""The columns of edge tables: their two ends, and any weights, times and labels."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from graphmill.errors import GraphmillError
from graphmill.settings.tables import EdgeTable, LabelledTable
from graphmill.tables.dates import days
from graphmill.tables.encoders import kind_of
from graphmill.tables.ends import named_ends
from graphmill.tables.labels import read_labels
from graphmill.tables.numbers import numbers
from graphmill.tables.table import Column, Table


class EdgeRows(NamedTuple):
    """`ends` has each table's sources, and then each table's targets. The rest run through all."""

    ends: list[list[Column]]
    weights: np.ndarray | None
    times: np.ndarray | None
    labels: np.ndarray | None
    classes: list[str] | None


def edge_rows(tables: Sequence[Table], settings: EdgeTable, ids: pa.Array) -> EdgeRows:
    """`ids` help to find the ends, where the settings do not name them."""
    ends: list[list[Column]] = [[], []]
    for table in tables:
        source, target = (filled(table[name]) for name in named_ends(table, settings, ids))
        if source.name == target.name:
            raise GraphmillError(f"{source.title} cannot be both the source and the target.")
        if (
            settings.label
            and settings.weight
            and table.find(settings.label) == table.find(settings.weight)
        ):
            raise GraphmillError(
                f"{table[settings.label].title} is the label. It cannot be the weight too."
            )
        ends[0].append(source)
        ends[1].append(target)

    def read(name: str | None, values: Callable[[Column], np.ndarray]) -> np.ndarray | None:
        return np.concatenate([values(table[name]) for table in tables]) if name else None

    labels = classes = None
    if settings.label:  # which only a study's own table has, and that is a single one
        as_nodes = LabelledTable(path="", label=settings.label, label_kind=settings.label_kind)
        labels, classes = read_labels(tables[0], as_nodes)
    return EdgeRows(
        ends, read(settings.weight, _weights), read(settings.time, _times), labels, classes
    )


def filled(column: Column) -> Column:
    column.forbid(column.empty, "is empty, and must hold an id. Fill it in, or remove the row.")
    return column


def _weights(column: Column) -> np.ndarray:
    weights = numbers(column, "Correct it.")
    column.forbid(np.isnan(weights), "holds no weight. Fill it in, or remove the row.")
    column.forbid(weights < 0, "is negative, and weights must be 0 or more. Correct it.")
    return weights


def _times(column: Column) -> np.ndarray:
    remedy = "A time must be a date or a number. Correct it."
    times = (numbers if kind_of(column) in ("number", "boolean") else days)(column, remedy)
    column.forbid(np.isnan(times), "holds no time. Fill it in, or remove the row.")
    return times
