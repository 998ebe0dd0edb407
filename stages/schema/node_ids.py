"""Identifying the column of a node table that an edge table refers to."""

from collections.abc import Iterable

import pyarrow as pa

from ..errors import GraphmillError
from ..io.ends import endpoints_by_name
from ..io.ids import NO_IDS, match_rate
from ..io.table import UNNAMED, Column, Table
from ..io.vocabulary import ID, ROW_COUNTER, is_typical_column_name, names_matching
from ..settings.tables import EdgeTable

# A row counter is taken for the ids only if it contains this fraction of the edges' endpoints.
MIN_MATCH_RATE = 0.5
# A column with less than this fraction of a rival's distinct values is not the id column.
MIN_DISTINCT_FRACTION = 0.9


def id_candidates(
    table: Table, taken: Iterable[str | None], may_repeat: bool = False
) -> list[Column]:
    """List the possible id columns. Some repeats are allowed, so that they are reported as such."""
    excluded = {"", *taken}
    columns = (table[name] for name in table.names if name not in excluded)
    return [c for c in columns if c.is_scalar and (may_repeat or 2 * len(c.distinct) >= len(table))]


def possible_ids(candidates: list[Column]) -> pa.Array:
    return pa.concat_arrays([NO_IDS, *(column.distinct for column in candidates)])


def choose_id(nodes: Table, candidates: list[Column], edges: Table, settings: EdgeTable) -> str:
    """Choose the column that contains most of the edges' endpoints, or ask if that is ambiguous."""
    stated = [name for name in (settings.source, settings.target) if name]
    names = stated or endpoints_by_name(edges, edges.named, NO_IDS) or dict.fromkeys(edges.named)
    match_rates = {
        column.name: sum(sorted(match_rate(edges[name], column.distinct) for name in names)[-2:])
        / 2
        for column in candidates
    }
    others = [column for column in candidates if not _is_row_counter(column)]
    rivals = (
        _best_matching(candidates, match_rates)
        or [nodes[name] for name in names_matching(ID, nodes.names)]
        or (others if len(others) == 1 else [])
    )
    if choice := _break_tie(rivals):
        return choice
    choices = [column.name for column in rivals] or list(filter(None, nodes.names))
    raise GraphmillError(
        f"{nodes.file}: cannot identify the id column that {edges.file} refers to. Name it with "
        f"`id`. It may be one of: {', '.join(choices)}."
    )


def _best_matching(candidates: list[Column], rates: dict[str, float]) -> list[Column]:
    # A row counter matches any edges between small integers, so it never displaces another column.
    others = [column for column in candidates if not _is_row_counter(column)]
    counters = [c for c in candidates if _is_row_counter(c) and rates[c.name] > MIN_MATCH_RATE]
    best = max((rates[column.name] for column in others), default=0)
    if not best or (counters and best <= MIN_MATCH_RATE):
        return counters
    return [c for c in counters if rates[c.name] >= best] + [
        c for c in others if rates[c.name] == best
    ]


def _is_row_counter(column: Column) -> bool:
    return bool(names_matching(ROW_COUNTER, [column.name])) and bool(column.matches(r"\d+").all())


def _break_tie(rivals: list[Column]) -> str | None:
    """Choose among columns that match equally well, if they are identical or their names decide."""
    most = max((len(column.distinct) for column in rivals), default=0)
    rivals = [column for column in rivals if len(column.distinct) >= MIN_DISTINCT_FRACTION * most]
    others = [column.name for column in rivals if not _is_row_counter(column)]
    if rivals and all(column.cells.equals(rivals[0].cells) for column in rivals):
        return (names_matching(ID, others) or others or [rivals[0].name])[0]
    if len(others) != 1:
        return None
    # A data frame has an index even if its author never meant one.
    is_beside_index = len(rivals) == 2 and rivals[0].name == UNNAMED and rivals[0].is_numeric
    if names_matching(ID, others) or (is_beside_index and is_typical_column_name(others[0])):
        return others[0]
    return None
