"""Telling which columns of an edge table hold its ends, and whether it has a header."""

import re
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa
from pyarrow import compute

from graphmill.errors import GraphmillError
from graphmill.settings.tables import EdgeTable
from graphmill.tables.files import first_row, is_parquet, read_table
from graphmill.tables.layout import plain
from graphmill.tables.table import TEXT, Column, Table

SOURCE = r"(source|src|from|sender|start|u)( ?(node)? ?(id)?)|(id|node) ?1"
TARGET = r"(target|dst|dest|destination|to|receiver|end|v)( ?(node)? ?(id)?)|(id|node) ?2"
WEIGHT = r"weights?|w|edge weight"
SAMPLE_ROWS = 10_000


def with_header(file: EdgeTable, ids: pa.Array) -> EdgeTable:
    """The settings with `header` settled. A first row of two ids, or two numbers, is an edge."""
    if file.header is not None:
        return file
    header = bool(file.source or file.further_columns) or is_parquet(file.path)
    if not header:
        ends = first_row(file)[:2]
        known = compute.is_in(pa.array(ends, TEXT), ids).to_pylist()
        header = len(ends) < 2 or not (any(known) or all(map(str.isdecimal, ends)))
    return file.model_copy(update={"header": header})


def read_edges(file: EdgeTable, ids: pa.Array) -> Table:
    named = [*filter(None, (file.source, file.target)), *file.further_columns]
    table = read_table(file := with_header(file, ids), named)
    if named or not file.header or is_parquet(file.path) or not len(table):
        return table
    # A title with a comma in it passes for a header of two columns, above the real one.
    below = [column[0].as_py().strip() for column in table.content.columns]
    ends = called(SOURCE, below) + called(TARGET, below)
    titled = len(ends) == 2 and not any(compute.is_in(pa.array(ends, TEXT), ids).to_pylist())
    return read_table(file, ends) if titled and not called(SOURCE, table.names) else table


def called(pattern: str, names: list[str]) -> list[str]:
    return [name for name in names if re.fullmatch(pattern, plain(name))]


def share_among(column: Column, ids: pa.Array) -> float:
    """The share of a sample of the cells that is among the ids."""
    sample = column.cells[:: 1 + len(column.cells) // SAMPLE_ROWS]
    return compute.mean(compute.is_in(sample, ids)).as_py() or 0.0


def evident_ends(table: Table) -> list[str]:
    """The source and the target if the header alone tells them, and else nothing."""
    names = [name for name in table.names if name]
    sources, targets = called(SOURCE, names), called(TARGET, names)
    if len(sources) == len(targets) == 1:
        return sources + targets
    others = [name for name in names if name not in called(WEIGHT, names)]
    return others[:2] if len(others) == 2 or names[:2] == ["1", "2"] else []


def named_ends(table: Table, file: EdgeTable, ids: pa.Array) -> list[str]:
    """The source's column and the target's. `ids` help where the settings do not name them."""
    if file.source and file.target:
        return [file.source, file.target]
    return edge_ends(table, ids, file.further_columns)


def edge_ends(table: Table, ids: pa.Array, taken: Sequence[str] = ()) -> list[str]:
    """`taken` names the columns that are known to hold something else."""
    names = [name for name in table.names if name]
    if taken:
        others = [n for n, name in enumerate(table.names) if name not in map(table.find, taken)]
        table = replace(table, content=table.content.select(others))
    found = evident_ends(table) or [
        name for name in filter(None, table.names) if share_among(table[name], ids) > 0.5
    ]
    if len(found) != 2:
        raise GraphmillError(
            f"{table.file}: cannot tell which two columns hold the ends of an edge. Name them with "
            f"`source` and `target` (--source, --target). Its columns: {', '.join(names)}."
        )
    return found
