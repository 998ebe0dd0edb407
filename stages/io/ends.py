"""Reading an edge table, and telling which of its columns hold the ends of an edge."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import pyarrow as pa

from ..errors import GraphmillError
from ..settings.tables import EdgeTable
from .files import format_of, open_table
from .headers import divide_edges
from .ids import places
from .stray_rows import without_edge_totals
from .table import Column, Table, matching
from .vocabulary import SOURCE, TARGET, WEIGHT, called

SAMPLE_ROWS = 10_000


def read_edges(file: EdgeTable, ids: pa.Array) -> Table:
    """`ids` are those of the nodes, as far as any are known. They tell an edge from a header."""
    named = [*filter(None, (file.source, file.target)), *file.further_columns]
    opened = open_table(file, named)
    table = opened if isinstance(opened, Table) else divide_edges(opened, file, ids)
    with suppress(GraphmillError):  # the caller may yet name the ends
        table = without_edge_totals(table, named_ends(table, file, ids))
    return table


def share_among(column: Column, ids: pa.Array) -> float:
    """The share of a sample of the cells that is among the ids."""
    if column.is_nested or column.is_list or not len(column.values):
        return 0.0
    sample = column.with_cells(column.values[:: 1 + len(column.values) // SAMPLE_ROWS])
    return float((places(sample.cells, ids) >= 0).mean())


def evident_ends(table: Table, ids: pa.Array) -> list[str]:
    """The source and the target if their names or places tell them, and else nothing."""
    names = table.named
    sources = called(SOURCE, names)
    targets = called(TARGET, names)
    if len(sources) == len(targets) == 1:
        return sources + targets
    if names[:3] == ["1", "2", "3"] and _names_the_relation(table, ids):
        return ["1", "3"]
    others = [name for name in names if not called(WEIGHT, [name])]
    return others[:2] if len(others) == 2 or names[:2] == ["1", "2"] else []


def named_ends(table: Table, file: EdgeTable, ids: pa.Array) -> list[str]:
    """The source's column and the target's. `ids` help where the settings do not name them."""
    if file.source and file.target:
        return [file.source, file.target]
    return edge_ends(table, ids, file.further_columns)


def edge_ends(table: Table, ids: pa.Array, taken: Sequence[str] = ()) -> list[str]:
    """`taken` names the columns that are known to hold something else."""
    used = set(map(table.find, taken))
    free = [number for number, name in enumerate(table.names) if name not in used]
    rest = replace(table, content=table.content.select(free))
    found = evident_ends(rest, ids) or [
        name for name in rest.named if share_among(rest[name], ids) > 0.5
    ]
    if len(found) != 2:
        raise GraphmillError(
            f"{table.file}: cannot tell which two columns hold the ends of an edge. Name them with "
            f"`source` and `target` (--source, --target). Its columns: {', '.join(table.named)}."
        )
    return found


def _names_the_relation(table: Table, ids: pa.Array) -> bool:
    """Whether rows are like `1 pp 2`: a few words in the middle, and ids on both sides of them."""
    if format_of(table.file) == ".sif":
        return True
    first, middle, last = (table[name] for name in "123")
    words = middle.cells.unique()
    ends = pa.concat_arrays([first.cells, last.cells]).unique()
    if 2 * len(words) > len(ends) or matching(words, r".*\d.*").any():
        return False
    if (places(words, pa.concat_arrays([ends, ids])) >= 0).any():
        return False
    return share_among(last, ids) > 0.5 if len(ids) else share_among(last, first.cells) > 0
