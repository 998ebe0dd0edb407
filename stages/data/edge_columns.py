"""The columns of an edge table: its two ends, and any weights, times and labels."""

import numpy as np
import pyarrow as pa

from ..encoders.kinds import kind_of
from ..errors import GraphmillError
from ..io.dates import days
from ..io.ends import named_ends
from ..io.numbers import numbers
from ..io.table import Column, Table
from ..settings.tables import EdgeTable, LabelledTable
from .labels import read_labels

# Sums of weights are float32, which ends at 3.4e38.
LARGEST_TOTAL_WEIGHT = 1e37


def end_columns(table: Table, settings: EdgeTable, ids: pa.Array) -> tuple[Column, Column]:
    """The sources and the targets. `ids` help to find them, where the settings name neither."""
    source, target = (filled(table[name]) for name in named_ends(table, settings, ids))
    if source.name == target.name:
        raise GraphmillError(f"{source.title} cannot be both the source and the target.")
    return source, target


def filled(column: Column) -> Column:
    column.forbid(column.empty, "is empty, and must hold an id. Fill it in, or remove the row.")
    return column


def edge_weights(column: Column) -> np.ndarray:
    weights = numbers(column, "Correct it.")
    column.forbid(np.isnan(weights), "holds no weight. Fill it in, or remove the row.")
    column.forbid(weights < 0, "is negative, and weights must be 0 or more. Correct it.")
    if (weights / LARGEST_TOTAL_WEIGHT).sum() > 1:
        column.refuse(
            weights == weights.max(),
            f"is too large: all weights together must stay below {LARGEST_TOTAL_WEIGHT:g}. Divide "
            "the column by a constant, or take its logarithm.",
        )
    return weights.astype(np.float32)


def is_dated(column: Column) -> bool:
    """Whether a column of times holds dates, and not numbers."""
    return kind_of(column) not in ("number", "boolean")


def edge_times(column: Column) -> np.ndarray:
    read = days if is_dated(column) else numbers
    times = read(column, "A time must be a date or a number. Correct it.")
    column.forbid(np.isnan(times), "holds no time. Fill it in, or remove the row.")
    return times


def edge_labels(table: Table, settings: EdgeTable) -> tuple[np.ndarray | None, list[str] | None]:
    """The labels and their classes, as for `Nodes`."""
    if not settings.label:
        return None, None
    if settings.weight and table.find(settings.label) == table.find(settings.weight):
        raise GraphmillError(
            f"{table[settings.label].title} is the label. It cannot be the weight too."
        )
    shared = settings.model_dump(include=set(LabelledTable.model_fields) - {"header"})
    return read_labels(table, LabelledTable(**shared))
