"""A table whose cells are text, and which can say where in its file each of them stands."""

from dataclasses import dataclass, replace
from typing import NoReturn

import numpy as np
import pyarrow as pa
from pyarrow import compute

from graphmill.errors import GraphmillError, unknown
from graphmill.tables.layout import plain

TEXT = pa.large_string()
SHOWN = 60  # characters of a cell in a message


def text(value: str) -> pa.Scalar:
    return pa.scalar(value, TEXT)


def flags(values: pa.Array) -> np.ndarray:
    return values.to_numpy(zero_copy_only=False)


def quoted(cell: str) -> str:
    return repr(cell if len(cell) <= SHOWN else f"{cell[:SHOWN]}…")


@dataclass(frozen=True)
class Table:
    """`rows` (n,) has each row's number in the file, as a spreadsheet would show it.

    `decimal` is the decimal mark if it is known, and `semicolons` a hint that it may be a comma.
    """

    file: str
    content: pa.Table
    rows: np.ndarray
    decimal: str | None = "."
    semicolons: bool = False
    date_format: str | None = None

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def names(self) -> list[str]:
        """A column without a name has the empty one."""
        return self.content.column_names

    def find(self, name: str) -> str:
        """The table's own spelling of a column's name."""
        found = [n for n in self.names if n == name] or [
            n for n in self.names if plain(n) == plain(name)
        ]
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
        values = self.content[name]
        if pa.types.is_floating(values.type):
            values = compute.if_else(compute.is_nan(values), None, values)
        try:
            if pa.types.is_list(values.type) or pa.types.is_large_list(values.type):
                values = compute.binary_join(values.cast(pa.large_list(TEXT)), text("|"))
            cells = compute.utf8_trim_whitespace(values.cast(TEXT)).fill_null("")
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise GraphmillError(
                f"{self.file}, column {name!r}: values of type {values.type} cannot be used. "
                "Convert the column, or leave it out of `features`."
            ) from error
        return Column(self, name, cells.combine_chunks())

    def take(self, positions: np.ndarray) -> "Table":
        """Those rows. Position −1 makes a row of empty cells."""
        content = self.content.take(pa.array(positions, mask=positions < 0))
        return replace(self, content=content, rows=np.r_[self.rows, 0][positions])


@dataclass(frozen=True)
class Column:
    """`cells` (n,) is text without surrounding spaces, and empty where there is no value."""

    table: Table
    name: str
    cells: pa.LargeStringArray

    @property
    def empty(self) -> np.ndarray:
        return self.holds("")

    def holds(self, value: str) -> np.ndarray:
        return flags(compute.equal(self.cells, text(value)))

    @property
    def title(self) -> str:
        return f"{self.table.file}, column {self.name!r}"

    def matches(self, pattern: str) -> np.ndarray:
        """Which cells are that regular expression from end to end, in any letter case."""
        return flags(
            compute.match_substring_regex(self.cells, f"^(?:{pattern})$", ignore_case=True)
        )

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
