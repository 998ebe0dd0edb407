"""A node table's feature columns, kept in the graph so that each split can fit its own encoders."""

import json
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pyarrow as pa

from ..graph.record import Nodes
from ..io.table import Table
from ..settings.encoders import ScalarEncoder
from ..settings.tables import Kind
from .features import encode, fit_encoders, stacked

# The column of the rows' numbers in their file. A table's own names have no space at either end.
ROW = " row"


def kept_cells(table: Table, kinds: dict[str, Kind]) -> pa.Table:
    """Those columns. Their kinds, and how the table is to be read, are the schema's metadata."""
    reading = {key: value for key, value in vars(table).items() if key not in ("content", "rows")}
    metadata = {"kinds": json.dumps(kinds), "reading": json.dumps(reading)}
    cells = table.content.select(list(kinds)).append_column(ROW, pa.array(table.rows, pa.int32()))
    return cells.replace_schema_metadata(metadata)


def texts_of(table: Table, names: Iterable[str]) -> pa.Table | None:
    """Those columns as text, if there are any."""
    columns = {name: table[name].cells for name in names}
    return pa.table(columns) if columns else None


def refitted(
    nodes: Nodes, cells: pa.Table, shown: np.ndarray, settled: np.ndarray | None = None
) -> Nodes:
    """The nodes, with features from encoders that have seen only the rows of an (n,) mask.

    Those of any outcomes have seen the rows of the mask `settled`.
    """
    metadata = cells.schema.metadata
    reading = json.loads(metadata[b"reading"])
    table = Table(content=cells.drop_columns(ROW), rows=cells[ROW].to_numpy(), **reading)
    kinds = json.loads(metadata[b"kinds"])
    outcomes = {name: kinds.pop(name) for name in nodes.outcomes}
    encoders = fit_encoders(table, kinds, shown)
    if settled is not None:
        # A later row may lack its outcomes, though none of these does.
        encoders |= {
            name: encoder.model_copy(update={"lacks": True})
            if isinstance(encoder, ScalarEncoder)
            else encoder
            for name, encoder in fit_encoders(table, outcomes, settled).items()
        }
    ready_made = nodes.features[:, nodes.features.shape[1] - nodes.encoding.matrix :]
    features = stacked([*encode(table, encoders).values(), ready_made], axis=1)
    return replace(nodes, features=features, encoding=replace(nodes.encoding, columns=encoders))
