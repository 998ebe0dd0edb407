"""Raw feature columns that are stored in a graph, so that each split can fit its own encoders."""

import json
from collections.abc import Mapping
from dataclasses import fields, replace

import numpy as np
import pyarrow as pa

from ..encoders.base import ColumnEncoder, ScalarEncoder
from ..encoders.registry import encoder_class
from ..graph.encoding import Encoding
from ..graph.record import Nodes
from ..io.table import Table
from ..settings.tables import Kind
from .features import encode_rows, fit_encoders

# The column of row numbers. Its name cannot collide, because column names are stripped.
ROW = " row"


def raw_cells(table: Table, kinds: Mapping[str, Kind]) -> pa.Table | None:
    """Select columns to store, with their kinds and the table's format as schema metadata."""
    if not kinds:
        return None
    names = (field.name for field in fields(table) if field.name not in ("content", "rows"))
    file_format = {name: getattr(table, name) for name in names}
    cells = table.content.select(list(kinds)).append_column(ROW, pa.array(table.rows, pa.int32()))
    return cells.replace_schema_metadata(
        {"kinds": json.dumps(kinds), "file_format": json.dumps(file_format)}
    )


def refit_encoders(nodes: Nodes, mask: np.ndarray, outcome_mask: np.ndarray | None = None) -> Nodes:
    """Encode the nodes' raw cells with encoders that are fitted on the rows of an (n,) mask only.

    The encoders of outcome columns are fitted on the rows of `outcome_mask`.
    """
    table, kinds = _stored_table(nodes)
    outcomes = {name: kinds.pop(name) for name in nodes.outcomes}
    encoders = fit_encoders(table, kinds, mask)
    if outcome_mask is not None:
        for name, encoder in fit_encoders(table, outcomes, outcome_mask).items():
            encoders[name] = _with_missing_indicator(encoder)
    return _encoded(nodes, table, encoders)


def extend_encoders(nodes: Nodes) -> Nodes:
    """Refit the nodes' encoders on all rows, only adding features, so that old ones stay valid.

    A vocabulary gains its new terms, a column with its first missing values gains their indicator,
    and a column that was constant gains an encoder.
    """
    table, kinds = _stored_table(nodes)
    all_rows = np.ones(len(table), bool)
    old = nodes.encoding.columns
    encoders = {}
    for name, kind in kinds.items():
        cls = encoder_class(kind)
        if name in old:
            encoders[name] = old[name].extended(cls.fit(table[name], all_rows))
        elif not cls.is_constant(table[name], all_rows):
            encoders[name] = cls.fit(table[name], all_rows)
            if name in nodes.outcomes:
                encoders[name] = _with_missing_indicator(encoders[name])
    return nodes if encoders == old else _encoded(nodes, table, encoders)


def added_features(old: Mapping[str, ColumnEncoder], encoding: Encoding) -> list[int]:
    """Return the indices of the features that `extend_encoders` added to the `old` encoders."""
    added = []
    for name, span in encoding.spans().items():
        n_old = old[name].width if name in old else 0
        # A scalar's missing-value indicator is its second feature.
        start = 1 if isinstance(old.get(name), ScalarEncoder) else n_old
        added += span[start : start + len(span) - n_old].tolist()
    return added


def _with_missing_indicator(encoder: ColumnEncoder) -> ColumnEncoder:
    """Let an outcome's encoder mark missing values, which a later row may be the first to have."""
    return encoder.model_copy(update={"lacks": True} if isinstance(encoder, ScalarEncoder) else {})


def _stored_table(nodes: Nodes) -> tuple[Table, dict[str, Kind]]:
    assert nodes.cells is not None
    metadata = nodes.cells.schema.metadata
    content, rows = nodes.cells.drop_columns(ROW), nodes.cells[ROW].to_numpy()
    table = Table(content=content, rows=rows, **json.loads(metadata[b"file_format"]))
    return table, json.loads(metadata[b"kinds"])


def _encoded(nodes: Nodes, table: Table, encoders: dict[str, ColumnEncoder]) -> Nodes:
    encoding = replace(nodes.encoding, columns=encoders)
    matrix = nodes.features[:, nodes.features.shape[1] - encoding.matrix :]
    return replace(nodes, features=encode_rows(table, encoding, matrix), encoding=encoding)
