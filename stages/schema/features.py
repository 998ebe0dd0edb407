"""Selecting a table's feature columns."""

from collections.abc import Callable, Mapping, Sequence

from ..data.column_checks import is_identifier, is_row_number, why_unusable
from ..encoders.kinds import infer_kind
from ..io.table import Column, Table
from ..io.vocabulary import ID_LIKE, names_matching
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
        if reason := why_unusable(column) or why_excluded(column):
            excluded[column.name] = reason
        elif _only_names_rows(
            column, kind := explicit_kinds.get(column.name) or infer_kind(column)
        ):
            excluded[column.name] = "is unique per row"
        else:
            kinds[column.name] = kind
    return kinds, excluded


def _only_names_rows(column: Column, kind: Kind) -> bool:
    # Unique numbers and names may still be informative, unless the column is called an id.
    if not is_identifier(column, kind):
        return False
    is_code = kind == "category" or (kind == "text" and not column.matches(".* .*").any())
    return is_code or is_row_number(column) or bool(names_matching(ID_LIKE, [column.name]))
