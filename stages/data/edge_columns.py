"""Parsing the weights, timestamps and labels of an edge table."""

import numpy as np

from ..encoders.kinds import infer_kind
from ..errors import GraphmillError
from ..io.dates import parse_days
from ..io.numbers import parse_numbers
from ..io.table import Column, Table
from ..settings.tables import EdgeTable
from .labels import read_labels

# Weights are summed in float32, which overflows at 3.4e38.
MAX_TOTAL_WEIGHT = 1e37


def edge_weights(column: Column) -> np.ndarray:
    weights = parse_numbers(column, "Correct it.")
    column.forbid(np.isnan(weights), "holds no weight. Fill it in, or remove the row.")
    column.forbid(weights < 0, "is negative, and weights must be 0 or more. Correct it.")
    if (weights / MAX_TOTAL_WEIGHT).sum() > 1:
        column.refuse(
            weights == weights.max(),
            f"is too large: all weights together must stay below {MAX_TOTAL_WEIGHT:g}. Divide "
            "the column by a constant, or take its logarithm.",
        )
    return weights.astype(np.float32)


def holds_dates(column: Column) -> bool:
    """Check whether a timestamp column holds dates, and not plain numbers."""
    return infer_kind(column) not in ("number", "boolean")


def edge_times(column: Column) -> np.ndarray:
    """Parse timestamps as days since 1970, or as the plain numbers that they are."""
    parse = parse_days if holds_dates(column) else parse_numbers
    times = parse(column, "A time must be a date or a number. Correct it.")
    column.forbid(np.isnan(times), "holds no time. Fill it in, or remove the row.")
    return times


def edge_labels(table: Table, settings: EdgeTable) -> tuple[np.ndarray | None, list[str] | None]:
    """Return the labels and class names as `Nodes` holds them, or None without a label column."""
    if not settings.label:
        return None, None
    if settings.weight and table.find(settings.label) == table.find(settings.weight):
        raise GraphmillError(
            f"{table[settings.label].title} is the label. It cannot be the weight too."
        )
    return read_labels(table, settings.label_settings)
