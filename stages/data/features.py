"""A table's feature columns: choosing them, fitting their encoders, and applying these."""

import logging
from collections.abc import Mapping, Sequence

import numpy as np
from scipy import sparse

from ..encoders.fitting import apply_encoder, fit_encoder
from ..encoders.kinds import is_mostly_digits, kind_of
from ..errors import GraphmillError
from ..graph.build import canonical_features
from ..graph.record import FeatureMatrix
from ..io.layout import plain
from ..io.limits import require_memory
from ..io.table import Column, Table
from ..settings.encoders import Encoder
from ..settings.tables import EdgeTable, Kind, NodeTable
from .labels import label_columns
from .suspects import is_row_counter

log = logging.getLogger(__name__)


def feature_kinds(table: Table, settings: NodeTable) -> dict[str, Kind]:
    """The feature columns with their kinds, by name, so that the columns' order does not matter."""
    names = settings.features
    others = other_columns(table, settings)
    if names is None:
        names = [name for name in others if is_feature(table[name])]
    return column_kinds(table, names, label_columns(settings), settings.kinds)


def other_columns(table: Table, settings: NodeTable) -> list[str]:
    """The named columns besides the id, the labels, the split, the graph, links and outcomes."""
    key = None if has_no_key(settings, table) else settings.id
    named = [key, settings.split, settings.graph, *label_columns(settings)]
    taken = [table.find(name) for name in named if name]
    if len(set(taken)) < len(taken):
        raise GraphmillError(
            f"{table.file}: the id, the label, the split and the graph need a column each."
        )
    taken += map(table.find, [*settings.links, *settings.outcomes])
    return [name for name in table.named if name not in taken]


def has_no_key(settings: NodeTable, table: Table) -> bool:
    """Whether it is a table of rows that only link others, or of events, without any ids."""
    may_lack = settings.id in ("id", "none") and bool(settings.links or settings.time)
    return may_lack and settings.id not in map(plain, table.names)


def why_no_feature(column: Column) -> str | None:
    """The reason, if a column is a feature only where `features` names it."""
    if column.is_nested:
        return "holds nested values"
    return "counts the rows" if is_row_counter(column) else None


def edge_encoders(table: Table, settings: EdgeTable) -> dict[str, Encoder]:
    labels = [settings.label] if settings.label else []
    kinds = column_kinds(table, settings.features, labels, settings.kinds)
    return fit_encoders(table, kinds, np.ones(len(table), bool))


def edge_features(tables: Sequence[Table], encoders: dict[str, Encoder]) -> np.ndarray | None:
    """(rows of all tables, f) float32, or None without encoders."""
    if not encoders:
        return None
    matrix = stacked([stacked([*encode(t, encoders).values()], axis=1) for t in tables], axis=0)
    work = f"Holding {matrix.shape[1]:,} features of each edge"
    require_memory(16 * matrix.shape[0] * matrix.shape[1], work, "Name fewer under `features`.")
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def fit_encoders(table: Table, kinds: dict[str, Kind], shown: np.ndarray) -> dict[str, Encoder]:
    """Encoders that have seen only the rows of an (n,) mask. A constant column gets none."""
    encoders = {}
    for name, kind in kinds.items():
        column = table[name]
        encoder = fit_encoder(kind, column, shown)
        if kind == "vector" or len(column.cells.filter(shown).unique()) > 1:
            encoders[name] = encoder
        else:
            rows = "row" if shown.all() else "training row"
            log.warning("%s is the same in every %s, and is left out.", column.title, rows)
    return encoders


def encode(table: Table, encoders: Mapping[str, Encoder]) -> dict[str, FeatureMatrix]:
    return {
        name: apply_encoder(encoder, table[name]).astype(np.float32)
        for name, encoder in encoders.items()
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


def is_feature(column: Column) -> bool:
    """Warns of a column that is none."""
    if reason := why_no_feature(column):
        log.warning("%s %s, and is left out.", column.title, reason)
    return reason is None


def column_kinds(
    table: Table, chosen: list[str], labels: list[str], given: dict[str, Kind]
) -> dict[str, Kind]:
    """The kinds of the `chosen` columns, of which none may be among the `labels`."""
    names = sorted(map(table.find, chosen), key=plain)
    if leaks := set(names) & set(map(table.find, labels)):
        raise GraphmillError(f"{table[min(leaks)].title} is the label. Take it out of `features`.")
    stated = {table.find(name): kind for name, kind in given.items()}
    return {name: stated.get(name) or _guess_kind(table[name]) for name in names}


def _guess_kind(column: Column) -> Kind:
    kind = kind_of(column)
    if kind in ("category", "text") and is_mostly_digits(column):
        log.warning(
            "%s is mostly digits, but is read as %s. If it holds numbers or dates, write them "
            "plainly and in one unit. If not, say so with `kinds` (--kind).",
            column.title,
            kind,
        )
    return kind
