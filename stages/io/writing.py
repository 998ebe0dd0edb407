"""Writing tables."""

from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
from pyarrow import compute, csv, parquet

from .atomic import replacing

# Text that a spreadsheet would run as a formula. A plain signed number, such as -1, is not.
FORMULA = r"^\s*[=+\-@]|^[\t\r]"
NUMBER = r"^[+\-]\d+(\.\d+)?$"


def write_parquet(path: str | Path, table: pa.Table) -> None:
    with replacing(path) as temporary:
        parquet.write_table(table, temporary)


def write_csv(path: str | Path, table: pa.Table) -> None:
    with replacing(path) as temporary, temporary.open("wb") as file:
        stream_csv(file, table)


def stream_csv(file: BinaryIO, table: pa.Table) -> None:
    """A CSV that is safe to open in a spreadsheet: text like a formula gets a leading quote."""
    columns = {name: _defused(table[name]) for name in table.column_names}
    plain = not any(set(name) & set(',"\r\n') for name in columns)
    options = csv.WriteOptions(quoting_header="none" if plain else "needed")
    csv.write_csv(pa.table(columns), file, options)


def _defused(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if column.type not in (pa.string(), pa.large_string()):
        return column
    risky = compute.and_not(*(compute.match_substring_regex(column, p) for p in (FORMULA, NUMBER)))
    return compute.if_else(risky, compute.utf8_replace_slice(column, 0, 0, "'"), column)
