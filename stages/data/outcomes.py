"""A table's labels as columns of outcomes, which later examples may read once they are known."""

from dataclasses import replace

import pyarrow as pa
from pyarrow import compute

from ..io.table import ITEM_SEPARATOR, Table
from ..settings.tables import Kind, NodeTable
from .labels import holds_lists, label_columns, positive_labels, without_gaps


def label_outcomes(settings: NodeTable) -> dict[str, Kind]:
    """The names and kinds of the columns that `with_label_outcomes` adds."""
    kind: Kind = "category"
    if settings.labels_are() == "regression":
        kind = "number"
    elif settings.separator:
        kind = "tags"
    elif settings.positive or isinstance(settings.label, list):
        kind = "boolean"
    return {f"{name} (label)": kind for name in label_columns(settings)}


def with_label_outcomes(table: Table, settings: NodeTable) -> Table:
    content = table.content
    for label, name in zip(label_columns(settings), label_outcomes(settings), strict=True):
        column = without_gaps(table[label], settings.missing)
        values = column.values
        if settings.positive:
            values = pa.array(positive_labels(column, settings.positive), mask=column.empty)
        elif settings.separator and not holds_lists(column):
            values = compute.replace_substring(column.cells, settings.separator, ITEM_SEPARATOR)
        content = content.append_column(name, values)
    return replace(table, content=content)
