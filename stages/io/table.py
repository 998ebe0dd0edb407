"""A table and its columns. Each cell can be read as text, and knows its row in the file."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NoReturn

import numpy as np
import pyarrow as pa
from pyarrow import compute

from ..errors import GraphmillError, unknown
from ..settings.tables import TableFile
from .layout import plain

TEXT = pa.large_string()
SHOWN = 60  # characters of a cell in a message
# What pandas calls a first column that has no name. It is usually a data frame's index.
UNNAMED = "Unnamed: 0"
# What stands between the items of a list when it is read as text.
ITEM_SEPARATOR = "|"


def text(value: str) -> pa.Scalar:
    return pa.scalar(value, TEXT)


def flags(values: pa.Array) -> np.ndarray:
    return np.asarray(values.to_numpy(zero_copy_only=False))


def whole(values: pa.Array | pa.ChunkedArray) -> pa.Array:
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values


def quoted(cell: str) -> str:
    return repr(cell if len(cell) <= SHOWN else f"{cell[:SHOWN]}…")


def matching(cells: pa.Array, pattern: str) -> np.ndarray:
    """Which cells are that regular expression from end to end, in any letter case."""
    return flags(compute.match_substring_regex(cells, f"^(?:{pattern})$", ignore_case=True))


def is_unnamed(name: str) -> bool:
    return bool(re.fullmatch(r"(Unnamed: \d+(\.\d+)?)?", name))


@dataclass(frozen=True)
class Table:
    """A table of n rows, with how its file was read.

    rows:        (n,) each row's number in the file, as a spreadsheet would show it
    decimal, date_format, latest_year: the user's settings of these names
    semicolons:  they divide the cells, which hints that the decimal mark is a comma
    header, encoding, sheet: the settings of these names, as the file turned out to need them
    directed, bipartite: the file's format declares its edges to be so
    """

    file: str
    content: pa.Table
    rows: np.ndarray
    decimal: str | None = None
    date_format: str | None = None
    latest_year: int | None = None
    semicolons: bool = False
    header: bool = True
    encoding: str | None = None
    sheet: str | None = None
    directed: bool = False
    bipartite: bool = False

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def names(self) -> list[str]:
        """A column without a name has the empty one, or `UNNAMED` if it is the first."""
        return self.content.column_names

    @property
    def named(self) -> list[str]:
        return [name for name in self.names if not is_unnamed(name)]

    def find(self, name: str) -> str:
        """The table's own spelling of a column's name."""
        found = [name] * len(self.content.schema.get_all_field_indices(name))
        found = found or [other for other in self.names if plain(other) == plain(name)]
        if not found:
            raise GraphmillError(
                f"{self.file}: {unknown('column', name, filter(None, self.names))}"
            )
        if len(found) > 1:
            raise GraphmillError(
                f"{self.file}: {len(found)} columns are called {name!r}. Rename all but one."
            )
        return found[0]

    def __getitem__(self, name: str) -> "Column":
        name = self.find(name)
        return Column(self, name, self.content[name])

    def with_settings(self, file: TableFile) -> "Table":
        return replace(
            self, decimal=file.decimal, date_format=file.date_format, latest_year=file.latest_year
        )

    def take(self, positions: np.ndarray) -> "Table":
        """Those rows. Position −1 makes a row of empty cells."""
        content = self.content.take(pa.array(positions, mask=positions < 0))
        return replace(self, content=content, rows=np.r_[self.rows, 0][positions])

    def without(self, positions: np.ndarray) -> "Table":
        return self.take(np.delete(np.arange(len(self)), positions)) if len(positions) else self


def blank_table(columns: Sequence[str], rows: int = 1) -> Table:
    """A table whose cells are all empty."""
    content = pa.table({name: pa.nulls(rows, TEXT) for name in columns})
    return Table("", content, np.zeros(rows, np.int64))


@dataclass(frozen=True)
class Column:
    """`values` (n,) have the file's own type: text, numbers, dates, truth values or lists."""

    table: Table
    name: str
    values: pa.Array | pa.ChunkedArray

    @cached_property
    def cells(self) -> pa.LargeStringArray:
        """(n,) text without surrounding spaces, and empty where there is no value."""
        if self.is_nested:
            raise GraphmillError(
                f"{self.title} holds nested values, such as structs, maps or lists of lists. Make "
                "plain columns of them, or leave it out of `features`."
            )
        values = self.values
        if pa.types.is_floating(values.type):
            values = compute.if_else(compute.is_nan(values), None, values)
        if self.is_list:
            values = compute.binary_join(self._items_as_text(), text(ITEM_SEPARATOR))
        return whole(compute.utf8_trim_whitespace(values.cast(TEXT)).fill_null(""))

    def _items_as_text(self) -> pa.LargeListArray:
        """A null among the items would make the whole cell null."""
        items = compute.list_flatten(self.values).cast(TEXT).fill_null("")
        lengths = compute.list_value_length(self.values).fill_null(0).to_numpy()
        return pa.LargeListArray.from_arrays(np.r_[0, lengths.cumsum()], whole(items))

    def with_cells(self, cells: pa.Array) -> "Column":
        return replace(self, values=cells)

    @property
    def is_nested(self) -> bool:
        return pa.types.is_struct(self.values.type)

    @property
    def is_list(self) -> bool:
        return pa.types.is_large_list(self.values.type)

    @property
    def is_numeric(self) -> bool:
        """Whether the file holds the values as numbers, and not as text that spells them."""
        kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
        return any(is_kind(self.values.type) for is_kind in kinds)

    @property
    def is_temporal(self) -> bool:
        """Whether the file holds the values as dates or moments."""
        return pa.types.is_timestamp(self.values.type) or pa.types.is_date(self.values.type)

    @property
    def empty(self) -> np.ndarray:
        if self.is_list:  # long vectors would take long to spell out
            return compute.list_value_length(self.values).fill_null(0).to_numpy() == 0
        return self.holds("")

    def holds(self, value: str) -> np.ndarray:
        return flags(compute.equal(self.cells, text(value)))

    @property
    def title(self) -> str:
        return f"{self.table.file}, column {self.name!r}"

    def matches(self, pattern: str) -> np.ndarray:
        return matching(self.cells, pattern)

    def refuse(self, faulty: np.ndarray, problem: str) -> NoReturn:
        """Stop at the file's first cell in an (n,) mask, of which `problem` is said."""
        positions = np.flatnonzero(faulty)
        first = positions[self.table.rows[positions].argmin()]
        cell = self.cells[first].as_py()
        more = f" ({len(positions):,} such rows)" if len(positions) > 1 else ""
        raise GraphmillError(
            f"{self.table.file}, row {self.table.rows[first]}, column {self.name!r}{more}: "
            f"{quoted(cell) if cell else 'the cell'} {problem}"
        )

    def forbid(self, faulty: np.ndarray, problem: str) -> None:
        if faulty.any():
            self.refuse(faulty, problem)
