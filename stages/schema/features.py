"""Selecting a table's feature columns."""

from collections.abc import Callable, Mapping, Sequence

from ..data.column_checks import why_unusable
from ..encoders.kinds import infer_kind
from ..io.table import Column, Table
from ..settings.tables import Kind


def select_features(
    table: Table,
    candidates: Sequence[str],
    explicit_kinds: Mapping[str, Kind],
    explicit_features: Sequence[str] | None = None,
    why_excluded: Callable[[Column], str | None] = lambda column: None,
) -> tuple[dict[str, Kind], dict[str, str]]:
    """Return the kind of each selected feature, and the reason for each excluded candidate."""
    if explicit_features is not None:
        names = map(table.find, explicit_features)
        return {name: explicit_kinds.get(name) or infer_kind(table[name]) for name in names}, {}
    kinds = {}
    excluded = {}
    for column in (table[name] for name in candidates):
        kind = explicit_kinds.get(column.name)
        if reason := why_excluded(column) or why_unusable(column, kind):
            excluded[column.name] = reason
        else:
            kinds[column.name] = kind or infer_kind(column)
    return kinds, excluded
