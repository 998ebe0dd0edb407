"""Parsing the weights, timestamps and labels of an edge table."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from ..errors import GraphmillError
from ..graph.record import Relation
from ..io.dates import parse_days
from ..io.numbers import FALSE, NUMBER, TRUE, parse_booleans, parse_numbers
from ..io.table import Column, Table
from ..io.time_outliers import refuse_outliers
from ..io.times import REMEDY, TimeFormat, distinct_sample, read_times, read_timestamps
from ..settings.tables import EdgeTable, Repeats
from ..settings.times import DAY, SECOND
from .labels import read_labels
from .tables import EdgeData

# Weights are summed in float32, which overflows at 3.4e38.
MAX_TOTAL_WEIGHT = 1e37


def parse_weights(column: Column) -> np.ndarray:
    """Parse numbers, or booleans as 1 and 0, into (n,) float64 with NaN for a missing value."""
    sample = column if column.is_numeric else distinct_sample(column)
    holds_words = not (column.is_numeric or sample.matches(NUMBER).all())
    is_boolean = holds_words and sample.matches(f"{TRUE}|{FALSE}").all()
    return (parse_booleans if is_boolean else parse_numbers)(column, "Correct it.")


def edge_weights(table: Table, settings: EdgeTable, repeats: Repeats | None) -> np.ndarray:
    """Parse the weights. Summed interactions of two node types may be negative, as returns are."""
    column = table[str(settings.weight)]
    weights = parse_weights(column)
    column.forbid(np.isnan(weights), "holds no weight. Fill it in, or remove the row.")
    if repeats != "sum" or settings.source_type == settings.target_type or settings.label:
        column.forbid(weights < 0, "is negative, and weights must be 0 or more. Correct it.")
    if (weights / MAX_TOTAL_WEIGHT).sum() > 1:
        column.refuse(
            weights == weights.max(),
            f"is too large: all weights together must stay below {MAX_TOTAL_WEIGHT:g}. Divide "
            "the column by a constant, or take its logarithm.",
        )
    return weights.astype(np.float32)


def time_formats(edges: Sequence[EdgeData]) -> dict[tuple[str, str | None], TimeFormat]:
    """Infer each timestamp column's format, by path and name, from all of its table's relations."""
    parts = defaultdict(list)
    for data in edges:
        if data.settings.time:
            parts[data.settings.path, data.settings.time].append(data.table[data.settings.time])
    formats: dict[tuple[str, str | None], TimeFormat] = {}
    for key, (column, *others) in parts.items():
        if others:
            tables = [part.table for part in (column, *others)]
            content = pa.concat_tables(table.content for table in tables)
            rows = np.concatenate([table.rows for table in tables])
            column = replace(column.table, content=content, rows=rows)[column.name]
        formats[key] = fit_time_format(column)
    return formats


def fit_time_format(column: Column) -> TimeFormat:
    """Infer the format of a timestamp column, and refuse any placeholder dates in it."""
    parsed = read_timestamps(column)
    if parsed.time_format.dated:
        refuse_outliers(column, parsed.times)
    column.cache.times[parsed.time_format] = parsed  # which saves `edge_times` a second pass
    return parsed.time_format


def edge_times(column: Column, relation: Relation) -> np.ndarray:
    """Parse dates as days since 1970, Unix times as seconds, and other numbers as they are."""
    if time_format := relation.encoding.time_format:
        return read_times(column, time_format)[0] / (DAY if relation.dated else SECOND)
    # A model without a stored format has Unix times and packed dates as plain numbers.
    times = (parse_days if relation.dated else parse_numbers)(column, REMEDY)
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
