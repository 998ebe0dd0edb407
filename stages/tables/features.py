"""A table's feature columns: choosing them, fitting their encoders, and applying these."""

import logging
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from graphmill.errors import GraphmillError
from graphmill.graph.build import canonical_features
from graphmill.graph.limits import require_memory
from graphmill.graph.record import FeatureMatrix
from graphmill.settings.tables import EdgeTable, Kind, NodeTable
from graphmill.storage.artifact import Metadata
from graphmill.tables.encoders import ENCODERS, from_metadata, kind_of, to_metadata
from graphmill.tables.labels import label_columns
from graphmill.tables.layout import plain
from graphmill.tables.table import Table

log = logging.getLogger(__name__)


def feature_kinds(table: Table, settings: NodeTable) -> dict[str, Kind]:
    """The feature columns with their kinds, by name, so that the columns' order does not matter."""
    labels = [table.find(name) for name in label_columns(settings)]
    taken = [
        table.find(name) for name in (settings.id, settings.split, settings.graph) if name
    ] + labels
    if len(set(taken)) < len(taken):
        raise GraphmillError(
            f"{table.file}: the id, the label, the split and the graph need a column each."
        )
    names = [name for name in table.names if name and name not in taken]
    if settings.features is not None:
        names = settings.features
    return _kinds(table, names, labels, settings.kinds)


def edge_encoders(table: Table, settings: EdgeTable) -> dict[str, Metadata]:
    labels = [table.find(settings.label)] if settings.label else []
    kinds = _kinds(table, settings.features, labels, settings.kinds)
    return fit_encoders(table, kinds, np.ones(len(table), bool))


def edge_features(tables: Sequence[Table], encoders: dict[str, Metadata]) -> np.ndarray | None:
    """(rows of all tables, f) float32, or None without encoders."""
    if not encoders:
        return None
    matrix = stacked([stacked([*encode(t, encoders).values()], axis=1) for t in tables], axis=0)
    work = f"Holding {matrix.shape[1]:,} features of each edge"
    require_memory(16 * matrix.shape[0] * matrix.shape[1], work, "Name fewer under `features`.")
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def _kinds(
    table: Table, chosen: list[str], labels: list[str], given: dict[str, Kind]
) -> dict[str, Kind]:
    names = list(map(table.find, chosen))
    if leaks := [name for name in names if name in labels]:
        raise GraphmillError(f"{table[leaks[0]].title} is the label. Take it out of `features`.")
    stated = {table.find(name): kind for name, kind in given.items()}
    return {name: stated.get(name) or kind_of(table[name]) for name in sorted(names, key=plain)}


def fit_encoders(table: Table, kinds: dict[str, Kind], shown: np.ndarray) -> dict[str, Metadata]:
    """Encoders that have seen only the rows of an (n,) mask. A constant column gets none."""
    encoders = {}
    for name, kind in kinds.items():
        column = table[name]
        encoder = ENCODERS[kind].fit(column, shown)
        if len(column.cells.filter(shown).unique()) > 1:
            encoders[name] = to_metadata(encoder)
        else:
            log.warning("%s is the same in every row, and is left out.", column.title)
    return encoders


def encode(table: Table, encoders: dict[str, Metadata]) -> dict[str, FeatureMatrix]:
    return {
        name: from_metadata(metadata)(table[name]).astype(np.float32)
        for name, metadata in encoders.items()
    }


def picked(matrix: FeatureMatrix, rows: np.ndarray) -> FeatureMatrix:
    """Those rows. Position −1 makes a row of zeros."""
    if (rows < 0).any():
        matrix = stacked([matrix, np.zeros((1, matrix.shape[1]), np.float32)], axis=0)
    return matrix[rows]


def stacked(parts: Sequence[FeatureMatrix], axis: int) -> FeatureMatrix:
    if len(parts) == 1:
        return canonical_features(parts[0])
    if not any(map(sparse.issparse, parts)):
        return canonical_features(np.concatenate(parts, axis))
    join = sparse.hstack if axis else sparse.vstack
    return canonical_features(join([sparse.csr_array(part) for part in parts], format="csr"))
