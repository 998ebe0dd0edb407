"""Raw feature columns that are stored in a graph, so that each split can fit its own encoders."""

import json
from collections.abc import Mapping
from dataclasses import fields, replace

import numpy as np
import pyarrow as pa

from ..encoders.base import ScalarEncoder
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
    assert nodes.cells is not None
    metadata = nodes.cells.schema.metadata
    content, rows = nodes.cells.drop_columns(ROW), nodes.cells[ROW].to_numpy()
    table = Table(content=content, rows=rows, **json.loads(metadata[b"file_format"]))
    kinds = json.loads(metadata[b"kinds"])
    outcomes = {name: kinds.pop(name) for name in nodes.outcomes}
    encoders = fit_encoders(table, kinds, mask)
    if outcome_mask is not None:
        # A later row's outcomes may be missing, even if none of these rows' are.
        for name, encoder in fit_encoders(table, outcomes, outcome_mask).items():
            is_scalar = isinstance(encoder, ScalarEncoder)
            encoders[name] = encoder.model_copy(update={"lacks": True} if is_scalar else {})
    encoding = replace(nodes.encoding, columns=encoders)
    matrix = nodes.features[:, nodes.features.shape[1] - encoding.matrix :]
    return replace(nodes, features=encode_rows(table, encoding, matrix), encoding=encoding)
