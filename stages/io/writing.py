"""Atomic writers for Parquet and CSV files."""

from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
from pyarrow import compute, csv, parquet

from .atomic import replacing

# A spreadsheet evaluates such text as a formula, unless it is a plain signed number such as -1.
FORMULA = r"^\s*[=+\-@]|^[\t\r]"
NUMBER = r"^[+\-]\d+(\.\d+)?$"


def write_parquet(path: str | Path, table: pa.Table) -> None:
    with replacing(path) as temporary:
        parquet.write_table(table, temporary)


def write_csv(path: str | Path, table: pa.Table) -> None:
    with replacing(path) as temporary, temporary.open("wb") as file:
        stream_csv(file, table)


def stream_csv(file: BinaryIO, table: pa.Table) -> None:
    """Write CSV that is safe in a spreadsheet: a formula in a cell or a name gets a leading `'`."""
    names = _escape_formulas(pa.array(table.column_names, pa.string())).to_pylist()
    needs_quotes = set("".join(names)) & set(',;"\t\r\n')
    options = csv.WriteOptions(quoting_header="needed" if needs_quotes else "none")
    csv.write_csv(pa.table(list(map(_escape_formulas, table.columns)), names), file, options)


def _escape_formulas(values: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    if pa.types.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    if values.type not in (pa.string(), pa.large_string()):
        return values
    formula, number = (compute.match_substring_regex(values, p) for p in (FORMULA, NUMBER))
    escaped = compute.utf8_replace_slice(values, 0, 0, "'")
    return compute.if_else(compute.and_not(formula, number), escaped, values)
