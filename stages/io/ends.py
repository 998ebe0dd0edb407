"""Reading an edge table, and identifying its source and target columns."""

from collections.abc import Sequence
from contextlib import suppress

import pyarrow as pa

from ..errors import GraphmillError
from ..settings.tables import EdgeTable
from .files import format_of
from .headers import parse_edge_file
from .ids import factorise, index_of, match_rate, require_ids
from .sources import NO_SOURCES, Sources, source_of
from .stray_rows import without_edge_totals
from .table import Column, Table, full_match
from .vocabulary import SOURCE, TARGET, WEIGHT, names_matching


def read_edges(settings: EdgeTable, node_ids: pa.Array, sources: Sources = NO_SOURCES) -> Table:
    """Read an edge table. Any known node ids help to tell a header from a first edge."""
    expected = [*filter(None, (settings.source, settings.target)), *settings.attribute_columns]
    opened = source_of(settings, sources).open(settings, expected)
    table = opened if isinstance(opened, Table) else parse_edge_file(opened, settings, node_ids)
    with suppress(GraphmillError):  # the caller may still identify the endpoints
        table = without_edge_totals(table, endpoint_names(table, settings, node_ids))
    return table


def endpoint_columns(table: Table, settings: EdgeTable, node_ids: pa.Array) -> list[Column]:
    """Return the source column and the target column, which may have no empty cell."""
    source, target = (table[name] for name in endpoint_names(table, settings, node_ids))
    if source.name == target.name:
        raise GraphmillError(f"{source.title} cannot be both the source and the target.")
    factorise([source, target])
    return [require_ids(source), require_ids(target)]


def endpoint_names(table: Table, settings: EdgeTable, node_ids: pa.Array) -> list[str]:
    """Return the names of the source and target columns, as set or else as inferred."""
    if settings.source and settings.target:
        return [settings.source, settings.target]
    return infer_endpoints(table, node_ids, settings.attribute_columns)


def infer_endpoints(table: Table, node_ids: pa.Array, excluded: Sequence[str] = ()) -> list[str]:
    """Infer the source and target columns from their names, or else from the ids in them."""
    taken = set(map(table.find, excluded))
    candidates = [name for name in table.named if name not in taken]
    endpoints = endpoints_by_name(table, candidates, node_ids) or [
        name for name in candidates if match_rate(table[name], node_ids) > 0.5
    ]
    if len(endpoints) != 2:
        raise GraphmillError(
            f"{table.file}: cannot identify the source and target columns. Name them with "
            f"`source` and `target`. Its columns: {', '.join(table.named)}."
        )
    return endpoints


def endpoints_by_name(table: Table, names: list[str], node_ids: pa.Array) -> list[str]:
    """Return the source and target columns if names or positions identify them, else nothing."""
    sources = names_matching(SOURCE, names)
    targets = names_matching(TARGET, names)
    if len(sources) == len(targets) == 1:
        return sources + targets
    if names[:3] == ["1", "2", "3"] and _holds_triples(table, node_ids):
        return ["1", "3"]
    others = [name for name in names if not names_matching(WEIGHT, [name])]
    return others[:2] if len(others) == 2 or names[:2] == ["1", "2"] else []


def _holds_triples(table: Table, node_ids: pa.Array) -> bool:
    """Check for rows like `1 pp 2`, with one of a few relation names between two ids."""
    if format_of(table.file) == ".sif":
        return True
    first, middle, last = (table[name] for name in "123")
    relations = middle.distinct
    endpoints = pa.concat_arrays([first.distinct, last.distinct]).unique()
    if 2 * len(relations) > len(endpoints) or full_match(relations, r".*\d.*").any():
        return False
    if (index_of(relations, pa.concat_arrays([endpoints, node_ids])) >= 0).any():
        return False
    if len(node_ids):
        return match_rate(last, node_ids) > 0.5
    return match_rate(last, first.distinct) > 0
