"""Converting the caller's data frames to tables, and results back to that kind of frame."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa
from scipy import sparse

from ..errors import GraphmillError
from ..io.ids import index_of
from ..io.sources import InMemory, InMemoryMatrix, refuse_url
from ..io.table import UNNAMED, Column
from ..io.typed import table_from_columns

# A path, or a frame of pandas, polars or Arrow.
TableLike = Any
ARROW = "pyarrow"


def is_path(table: TableLike) -> bool:
    return isinstance(table, str | os.PathLike)


def absolute(path: Any, argument: str = "path") -> str:
    if not is_path(path):
        raise GraphmillError(f"`{argument}` must be a path, and not {type(path).__name__}.")
    if "\0" in str(path):
        raise GraphmillError(f"`{argument}` holds a null character, which no path can have.")
    refuse_url(str(path))
    return str(Path(os.path.expanduser(path)).absolute())  # noqa: PTH111 (pathlib refuses ~a.csv)


def columns_of(frame: Any) -> dict[str, Any]:
    """Return a frame's columns by name. A pandas index comes first, as it does in a CSV file."""
    names = getattr(frame, "column_names", getattr(frame, "columns", None))
    if names is None or len(set(names)) < len(names):
        raise GraphmillError("A table must be a DataFrame with distinct column names.")
    columns = {str(name): frame[name] for name in names}
    levels = enumerate(frame.index.names if hasattr(frame, "index") else [])
    index = {
        UNNAMED if name is None else str(name): frame.index.get_level_values(level)
        for level, name in levels
    }
    return index | columns


class Inputs:
    """Collects the in-memory `sources` of one call. `library` is that of its first frame.

    Each method returns the name by which settings refer to the input: the absolute path of a file,
    or else a unique variant of `name`, which messages show.
    """

    def __init__(self) -> None:
        self.sources: dict[str, InMemory | InMemoryMatrix] = {}
        self.library: str | None = None

    def add_table(self, table: TableLike, name: str) -> str:
        if is_path(table):
            return absolute(table)
        frame = nw.from_native(table, eager_only=True, pass_through=True)
        if not isinstance(frame, nw.DataFrame):
            raise GraphmillError(
                f"`{name}` must be a path, or a frame of pandas, polars or Arrow, and not "
                f"{type(table).__name__}."
            )
        self.library = self.library or frame.implementation.value
        # Arrow alone would refuse a pandas column of mixed types.
        native = table if frame.implementation.is_pandas() else frame.to_arrow()
        return self.add_columns(columns_of(native), name)

    def add_columns(self, columns: Mapping[str, Any], name: str) -> str:
        table = table_from_columns(name := self._unused_name(name), columns)
        self.sources[name] = InMemory(replace(table, rows=table.rows + 1))
        return name

    def add_matrix(self, matrix: Any, name: str) -> str:
        if is_path(matrix):
            return absolute(matrix)
        array = None
        with suppress(ValueError, TypeError, RuntimeError):  # ragged lists, or a tensor on a GPU
            array = sparse.csr_array(matrix) if sparse.issparse(matrix) else np.asarray(matrix)
        if array is None or array.ndim != 2 or array.dtype.kind not in "biuf":
            raise GraphmillError(f"`{name}` must be a path, or a matrix of real numbers.")
        name = self._unused_name(name)
        self.sources[name] = InMemoryMatrix(array)
        return name

    def column(self, source_name: str, name: object) -> Column | None:
        """Return a column of a table in memory, or None for a file or an unknown column."""
        source = self.sources.get(source_name)
        if isinstance(source, InMemory) and name in source.table.names:
            return source.table[str(name)]
        return None

    def _unused_name(self, name: str) -> str:
        while name in self.sources:
            name = f"{name}-{len(self.sources) + 1}"
        return name


def with_types(table: pa.Table, types: Mapping[str, pa.DataType]) -> pa.Table:
    """Cast text columns to the caller's own types, wherever every value can be cast."""
    for name in types.keys() & set(table.column_names):
        if table[name].type in (pa.string(), pa.large_string()):
            with suppress(pa.ArrowException):
                column = table[name].cast(types[name])
                table = table.set_column(table.column_names.index(name), name, column)
    return table


def in_order_of(table: pa.Table, ids: Column) -> tuple[pa.Table, bool]:
    """Put rows in the order of the caller's ids, and say whether they correspond one to one."""
    rows = index_of(ids.cells, table["id"].combine_chunks())
    others = np.setdiff1d(np.arange(len(table)), rows)
    ordered = table.take(np.r_[rows[rows >= 0], others])
    if len(others) or (rows < 0).any():
        return with_types(ordered, {"id": ids.values.type}), False
    return ordered.set_column(table.column_names.index("id"), "id", ids.values), True


def as_frame(table: pa.Table, library: str, like: TableLike = None) -> Any:
    """Convert a table to a frame, with the pandas index of `like` if their lengths match."""
    frame = nw.from_arrow(table, backend=cast(Any, library)).to_native()
    if library == "pandas" and hasattr(like, "iloc") and len(like) == len(frame):
        frame.index = like.index
    return frame
