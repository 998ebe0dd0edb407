"""Telling which column of a node table holds the ids that the edges use."""

from collections.abc import Collection

import pyarrow as pa

from ..errors import GraphmillError
from ..io.ends import evident_ends, share_among
from ..io.ids import NO_IDS
from ..io.table import UNNAMED, Column, Table
from ..io.vocabulary import ID, ROW_COUNTER, called, sounds_like_a_column
from ..settings.tables import EdgeTable

# The share of the edges' ends that a column must hold, to be taken for the ids on that ground.
MOST_ENDS = 0.5
# A column with fewer distinct values than this share of another's is not the ids with a mistake.
NEARLY_ALL = 0.9


def id_candidates(nodes: Table, taken: Collection[str]) -> list[Column]:
    """Not only the columns without repeats, so that a repeated id is reported as that."""
    columns = (nodes[name] for name in nodes.names if name and name not in taken)
    scalars = (column for column in columns if not (column.is_nested or column.is_list))
    return [column for column in scalars if 2 * len(column.cells.unique()) >= len(nodes)]


def possible_ids(candidates: list[Column]) -> pa.Array:
    return pa.concat_arrays([NO_IDS, *(column.cells for column in candidates)])


def choose_id(nodes: Table, candidates: list[Column], edges: Table, file: EdgeTable) -> str:
    """The column in which the edges find most of their ends. If two could be meant, ask."""
    stated = (
        [file.source, file.target] if file.source and file.target else evident_ends(edges, NO_IDS)
    )
    ends = [edges[name] for name in stated or dict.fromkeys(edges.named)]
    shares = {}
    for column in candidates:
        found = sorted(share_among(end, column.cells) for end in ends)
        shares[column.name] = sum(found[-2:]) / 2
    rivals = _best_fitting(candidates, shares) or [nodes[name] for name in called(ID, nodes.names)]
    named = [column for column in candidates if not _counts(column)]
    rivals = rivals or (named if len(named) == 1 else [])
    if choice := _preferred(rivals):
        return choice
    choices = [column.name for column in rivals] or list(filter(None, nodes.names))
    raise GraphmillError(
        f"{nodes.file}: cannot tell which column holds the ids that {edges.file} uses. Name it "
        f"with `id` (--id). It may be one of: {', '.join(choices)}."
    )


def _best_fitting(candidates: list[Column], shares: dict[str, float]) -> list[Column]:
    """A row counter fits any edges between small numbers, so it never puts another column out."""
    best = max((shares[column.name] for column in candidates if not _counts(column)), default=0)
    counters = [c for c in candidates if _counts(c) and shares[c.name] > MOST_ENDS]
    if not best or (counters and best <= MOST_ENDS):
        return counters
    others = [c for c in candidates if not _counts(c) and shares[c.name] == best]
    return [column for column in counters if shares[column.name] >= best] + others


def _counts(column: Column) -> bool:
    return bool(called(ROW_COUNTER, [column.name])) and bool(column.matches(r"\d+").all())


def _preferred(rivals: list[Column]) -> str | None:
    """One of several columns that fit, if the choice changes nothing or their names make it."""
    distinct = {column.name: len(column.cells.unique()) for column in rivals}
    most = max(distinct.values(), default=0)
    rivals = [column for column in rivals if distinct[column.name] >= NEARLY_ALL * most]
    others = [column.name for column in rivals if not _counts(column)]
    if rivals and all(column.cells.equals(rivals[0].cells) for column in rivals):
        return (called(ID, others) or others or [rivals[0].name])[0]
    if len(others) != 1:
        return None
    # A data frame has an index even if its author never thought of one.
    beside_index = len(rivals) == 2 and rivals[0].name == UNNAMED and rivals[0].is_numeric
    if called(ID, others) or (beside_index and sounds_like_a_column(others[0])):
        return others[0]
    return None
