"""Reading a table from a Parquet file or a text file, which may be compressed."""

import io
import re
from collections.abc import Collection
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import compute, csv, parquet

from graphmill.errors import GraphmillError
from graphmill.graph.limits import MAX_NODES, require_memory
from graphmill.settings.tables import TableFile
from graphmill.storage.archives import unpacked_size
from graphmill.tables.layout import COMMENT, SPACES, Layout, find_layout
from graphmill.tables.table import TEXT, Table, flags, text

SAMPLE_LINES = 200
BLOCK_BYTES = 2**24  # and so the longest row
# Bytes of memory for each byte of a table, while it is read and its ids are looked up.
WORKING_COPIES = 4
WORKBOOKS = (".xls", ".xlsx", ".xlsm", ".ods")


def is_parquet(path: str) -> bool:
    return Path(path).suffix.lower() in (".parquet", ".pq")


def read_table(file: TableFile, wanted: Collection[str] = ()) -> Table:
    """The `wanted` columns, if any are known, help to tell the header from a title above it."""
    if Path(file.path).suffix.lower() in WORKBOOKS:
        raise GraphmillError(f"{file.path} is a workbook. Save the sheet as CSV in UTF-8.")
    try:
        with pa.input_stream(file.path) as stream:
            _require_room(file.path, unpacked_size(stream, file.path))
        table = _read_parquet(file.path) if is_parquet(file.path) else _read_text(file, wanted)
        return replace(table, date_format=file.date_format)
    except (UnicodeError, OSError, pa.ArrowException) as error:
        if isinstance(error, UnicodeError) or "invalid UTF8" in str(error):
            raise GraphmillError(
                f"{file.path} is not {file.encoding} text. Save it as UTF-8, or give its encoding, "
                "such as cp1252 or utf-16, with `encoding` or --encoding."
            ) from error
        raise GraphmillError(f"{file.path} cannot be read as a table: {error}") from error


def first_row(file: TableFile) -> list[str]:
    """The first cells of a text file, other than comments, whether they are a header or not."""
    try:
        layout = find_layout(_first_lines(file), False, ())
    except (UnicodeError, OSError, pa.ArrowException):
        return []  # `read_table` will say why
    return layout.first if layout else []


def _require_room(path: str, size: int) -> None:
    require_memory(WORKING_COPIES * size, f"Reading {path}", "Leave out columns or rows.")


def _read_parquet(path: str) -> Table:
    with parquet.ParquetFile(path) as file:
        count, groups = (
            file.metadata.num_rows,
            map(file.metadata.row_group, range(file.num_row_groups)),
        )
        if count > MAX_NODES:
            raise GraphmillError(f"{path} has {count:,} rows; the limit is {MAX_NODES:,}.")
        _require_room(path, sum(group.total_byte_size for group in groups))
        content = file.read()
    # pandas stores an index without a name under one of these.
    names = [re.sub(r"^__index_level_\d+__$", "", name).strip() for name in content.column_names]
    return Table(path, content.rename_columns(names), np.arange(1, count + 1))


def _first_lines(file: TableFile) -> list[str]:
    with io.TextIOWrapper(pa.input_stream(file.path), file.encoding, newline="") as stream:
        return [line.removeprefix("\ufeff") for line in islice(stream, SAMPLE_LINES)]


def _read_text(file: TableFile, wanted: Collection[str]) -> Table:
    lines = _first_lines(file)
    layout = find_layout(lines, file.header, wanted)
    if layout is None:
        raise GraphmillError(f"{file.path} is empty. It needs a header, at least.")
    names = layout.first if file.header else [str(n + 1) for n in range(len(layout.first))]
    above = layout.stop if file.header else layout.start
    if above == len(lines) < SAMPLE_LINES:
        columns, rows = [pa.array([], TEXT)] * len(names), np.empty(0, np.int64)
    else:
        divide = _split_at_spaces if layout.delimiter == SPACES else _parse
        columns, rows = divide(file, layout, above)
    table = Table(file.path, pa.table(columns, names), rows, file.decimal, layout.delimiter == ";")
    return _without_blank_rows(table)


def _parse(file: TableFile, layout: Layout, above: int) -> tuple[list[pa.ChunkedArray], np.ndarray]:
    """The columns below the first `above` lines, and their rows' numbers."""
    names, skipped, ragged = [str(n) for n in range(len(layout.first))], [], []

    def judge(row: csv.InvalidRow) -> str:
        if not row.text.strip(f" \t{layout.delimiter}") or re.match(COMMENT, row.text):
            skipped.append(row.number)
            return "skip"
        ragged.append(row)
        return "error"

    reading = csv.ReadOptions(
        use_threads=False,  # or rows would have no numbers
        block_size=BLOCK_BYTES,
        skip_rows=above,
        column_names=names,
        encoding=file.encoding,
    )
    parsing = csv.ParseOptions(
        delimiter=layout.delimiter,
        newlines_in_values=True,
        ignore_empty_lines=False,
        invalid_row_handler=judge,
    )
    as_text = csv.ConvertOptions(column_types=dict.fromkeys(names, TEXT))
    try:
        content = csv.read_csv(file.path, reading, parsing, as_text)
    except pa.ArrowInvalid:
        if ragged:
            raise _ragged(file, layout, ragged[0].number, ragged[0].actual_columns) from None
        raise
    rows = np.arange(above + 1, above + 1 + len(content) + len(skipped))
    return content.columns, np.delete(rows, np.array(skipped, int) - above - 1)


def _split_at_spaces(
    file: TableFile, layout: Layout, above: int
) -> tuple[list[pa.ChunkedArray], np.ndarray]:
    (lines,), rows = _parse(file, layout._replace(delimiter="\x1f", first=[""]), above)
    kept = compute.invert(compute.match_substring_regex(lines, rf"{COMMENT}|^\s*$"))
    cells = compute.utf8_split_whitespace(compute.utf8_trim_whitespace(lines.filter(kept)))
    rows, widths = rows[flags(kept)], compute.list_value_length(cells).to_numpy()
    if len(odd := np.flatnonzero(widths != len(layout.first))):
        raise _ragged(file, layout, rows[odd[0]], widths[odd[0]])
    return [compute.list_element(cells, n) for n in range(len(layout.first))], rows


def _ragged(file: TableFile, layout: Layout, row: int, cells: int) -> GraphmillError:
    return GraphmillError(
        f"{file.path}, row {row}: it has {cells} cell{'s' * (cells != 1)}, and row "
        f"{layout.start + 1} has {len(layout.first)}. Give every row the same cells, put a cell "
        f"that holds {layout.delimiter!r} in double quotes, and close every quote."
    )


def _without_blank_rows(table: Table) -> Table:
    blank = np.arange(len(table))
    for column in table.content.columns:
        cells = column if len(blank) == len(table) else column.take(blank)
        blank = blank[flags(compute.equal(compute.utf8_trim_whitespace(cells), text("")))]
        if not len(blank):
            return table
    kept = np.ones(len(table), bool)
    kept[blank] = False
    return replace(table, content=table.content.filter(kept), rows=table.rows[kept])
