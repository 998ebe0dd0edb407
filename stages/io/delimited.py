"""Text files whose cells are divided by commas, tabs, semicolons, bars or spaces."""

import codecs
import io
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np
import pyarrow as pa
from bs4 import UnicodeDammit
from pyarrow import compute, csv

from ..errors import GraphmillError
from ..settings.tables import TableFile
from .layout import COMMENT, DELIMITERS, SPACES, Layout, find_layout, split_line
from .table import TEXT, UNNAMED, Table, flags, text

SAMPLE_LINES = 200
BLOCK_BYTES = 2**24  # and so the longest row
WINDOWS = "cp1252"
# A character that no table holds, so that each line is read as a single cell.
NO_DELIMITER = "\x1f"
QUOTES_REMEDY = (
    "Close it, or set `quotes: false` (--no-quotes) if quotes are ordinary characters in this file."
)


def decode(file: TableFile, content: bytes) -> "TextFile":
    """A byte-order mark decides, or else valid UTF-8, or else the setting."""
    if not content.removeprefix(codecs.BOM_UTF8):
        return TextFile(file, b"")
    stated = file.encoding or WINDOWS
    # UTF-16 without a mark can pass for UTF-8, so it has to come first.
    allowed = [stated, "utf-8"] if stated.endswith(("-le", "-be")) else ["utf-8", stated]
    decoded = UnicodeDammit(content, user_encodings=allowed)
    marked = decoded.detector.sniffed_encoding
    found = str(decoded.original_encoding)
    characters = str(decoded.unicode_markup)
    if found not in ([marked] if marked else allowed) or decoded.contains_replacement_characters:
        raise GraphmillError(
            f"{file.path} is not text in UTF-8 or {marked or stated}. Save it as UTF-8, or give "
            "its encoding, such as shift_jis, with `encoding` or --encoding."
        )
    if "\0" in characters:
        raise GraphmillError(
            f"{file.path} holds a zero byte, which text does not. If it is a table in UTF-16, set "
            "`encoding` (--encoding) to utf-16-le. If it is packed, unpack it."
        )
    # Where parts have been joined, each may begin with a byte-order mark.
    utf8 = characters.replace("\ufeff", "").encode()
    return TextFile(file, utf8, re.sub("[bl]e$", "", found) if marked else found)


@dataclass(frozen=True)
class TextFile:
    """A file's content as UTF-8, with the `encoding` or the `sheet` that it came from."""

    settings: TableFile
    utf8: bytes
    encoding: str | None = None
    sheet: str | None = None
    delimiters: Sequence[str] = DELIMITERS

    @cached_property
    def first_lines(self) -> list[str]:
        stream = io.TextIOWrapper(io.BytesIO(self.utf8), "utf-8", newline="")
        return list(islice(stream, SAMPLE_LINES))

    @property
    def _quotes(self) -> bool:
        return self.settings.quotes is not False

    def layout(self, header: bool, wanted: Collection[str] = ()) -> Layout:
        """The `wanted` columns, if any are known, help to tell the header from a title above it."""
        layout = find_layout(self.first_lines, header, wanted, self.delimiters, self._quotes)
        if layout is None:
            raise GraphmillError(f"{self.settings.path} is empty. It needs a header, at least.")
        return layout

    def table(self, layout: Layout, header: bool) -> Table:
        """Without a header, the columns are called 1, 2, …"""
        first = layout.first
        names = [first.cells[0] or UNNAMED, *first.cells[1:]]
        if not header:
            names = [str(number + 1) for number in range(len(first.cells))]
        above = first.stop if header else first.start
        body = pa.py_buffer(self.utf8)[len("".join(self.first_lines[:above]).encode()) :]
        if not body.size:
            columns = [pa.array([], TEXT)] * len(names)
            rows = np.empty(0, np.int64)
        elif layout.delimiter == SPACES:
            columns, rows = self._split_at_spaces(body, layout, above)
        else:
            columns, rows = self._split(body, layout, above)
        table = Table(
            self.settings.path,
            pa.table(columns, names),
            rows,
            semicolons=layout.delimiter == ";",
            header=header,
            encoding=self.encoding,
            sheet=self.sheet,
            bipartite=bool(re.match(r"%\s*bip\b", self.first_lines[0])),
        )
        return _without_blank_rows(table).with_settings(self.settings)

    def _split(
        self, body: pa.Buffer, layout: Layout, above: int
    ) -> tuple[list[pa.ChunkedArray], np.ndarray]:
        has_quotes = self._quotes and b'"' in self.utf8
        if has_quotes:
            self._check_quotes_close(body, layout.delimiter, above)
        width = len(layout.first.cells)
        columns, rows = self._parse(body, layout, above, layout.delimiter, width)
        if has_quotes and self.settings.quotes is None:
            self._check_no_row_is_quoted(columns, rows, layout.delimiter)
        return columns, rows

    def _split_at_spaces(
        self, body: pa.Buffer, layout: Layout, above: int
    ) -> tuple[list[pa.ChunkedArray], np.ndarray]:
        (lines,), rows = self._parse(body, layout, above, NO_DELIMITER, 1)
        kept = compute.invert(compute.match_substring_regex(lines, rf"{COMMENT}|^\s*$"))
        lines = compute.utf8_trim_whitespace(lines.filter(kept))
        rows = rows[flags(kept)]
        if self._quotes and compute.any(compute.match_substring(lines, '"')).as_py():
            split = [split_line(line, SPACES, quotes=True) for line in lines.to_pylist()]
            cells = pa.array(split, pa.list_(TEXT))
        else:
            cells = compute.utf8_split_whitespace(lines)
        widths = compute.list_value_length(cells).to_numpy()
        width = len(layout.first.cells)
        if len(odd := np.flatnonzero(widths != width)):
            raise self._ragged(layout, int(rows[odd[0]]), int(widths[odd[0]]))
        return [compute.list_element(cells, number) for number in range(width)], rows

    def _parse(
        self, body: pa.Buffer, layout: Layout, above: int, delimiter: str, width: int
    ) -> tuple[list[pa.ChunkedArray], np.ndarray]:
        """The columns, and their rows' numbers. `above` lines come before the body."""
        names = [str(number) for number in range(width)]
        skipped: list[int] = []
        ragged: list[csv.InvalidRow] = []

        def judge(row: csv.InvalidRow) -> str:
            comment = re.match(COMMENT, row.text) and not re.search(r"[\r\n]", row.text)
            if comment or not row.text.strip(f" \t{delimiter}"):
                skipped.append(row.number)
                return "skip"
            ragged.append(row)
            return "error"

        # With threads, rows would have no numbers.
        reading = csv.ReadOptions(use_threads=False, block_size=BLOCK_BYTES, column_names=names)
        parsing = csv.ParseOptions(
            delimiter=delimiter,
            quote_char='"' if self._quotes and delimiter != NO_DELIMITER else False,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=judge,
        )
        as_text = csv.ConvertOptions(column_types=dict.fromkeys(names, TEXT))
        try:
            content = csv.read_csv(pa.BufferReader(body), reading, parsing, as_text)
        except pa.ArrowInvalid as error:
            if ragged:
                row = ragged[0]
                raise self._ragged(layout, above + row.number, row.actual_columns) from None
            raise GraphmillError(
                f"{self.settings.path} has a row of over {BLOCK_BYTES // 2**20} MiB, which is the "
                "limit for text. Shorten it, or save the table as Parquet."
            ) from error
        rows = above + 1 + np.arange(len(content) + len(skipped))
        return content.columns, np.delete(rows, np.array(skipped, int) - 1)

    def _ragged(self, layout: Layout, row: int, cells: int) -> GraphmillError:
        return GraphmillError(
            f"{self.settings.path}, row {row}: it has {cells} cell{'' if cells == 1 else 's'}, and "
            f"row {layout.first.start + 1} has {len(layout.first.cells)}. Give every row the same "
            f"cells, put a cell that holds {layout.delimiter!r} in double quotes, and close every "
            "quote."
        )

    def _check_quotes_close(self, body: pa.Buffer, delimiter: str, above: int) -> None:
        """A quote that opens a cell must close on the same line, or else at the end of a cell."""
        boundary = rf"{re.escape(delimiter)}\r\n"
        within_a_cell = rf'(?<=[^{boundary}])"'
        on_one_line = r'"(?:[^"\r\n]++|"")*+"'
        whole_cell = rf'"(?:[^"]++|"")*+" *+(?![^{boundary}])'
        # Before Python 3.11.5, a possessive repeat ends in the wrong place if its last alternative
        # fails halfway. So that one fails at once.
        pattern = rf'(?:[^"]++|{within_a_cell}|{on_one_line}|{whole_cell}|(?!))*+'
        sound = re.match(pattern.encode(), memoryview(body))
        if sound and sound.end() < body.size:
            line = above + len((body[: sound.end()].to_pybytes() + b'"').splitlines())
            raise GraphmillError(
                f"{self.settings.path}, row {line}: a quote opens a cell and is not closed. "
                f"{QUOTES_REMEDY}"
            )

    def _check_no_row_is_quoted(
        self, columns: list[pa.ChunkedArray], rows: np.ndarray, delimiter: str
    ) -> None:
        """Two stray quotes in a column make one cell of all that lies between them."""
        for number, column in enumerate(columns):
            broken = flags(compute.match_substring_regex(column, r"[\r\n]"))
            for row, cell in zip(rows[broken], column.filter(broken).to_pylist(), strict=True):
                record = delimiter * number + cell + delimiter * (len(columns) - 1 - number)
                lines = filter(None, re.split(r"[\r\n]+", record))
                widths = [1 + line.count(delimiter) for line in lines]
                if len(widths) > 1 and set(widths) == {len(columns)}:
                    raise GraphmillError(
                        f"{self.settings.path}, row {row}: a quote opens a cell that takes in "
                        f"{len(widths)} lines, each of which looks like a row. {QUOTES_REMEDY} If "
                        "they are one cell, set `quotes: true` (--quotes)."
                    )


def _without_blank_rows(table: Table) -> Table:
    blank = np.arange(len(table))
    for column in table.content.columns:
        cells = column if len(blank) == len(table) else column.take(blank)
        blank = blank[flags(compute.equal(compute.utf8_trim_whitespace(cells), text("")))]
        if not len(blank):
            break
    return table.without(blank)
