"""The caller's tables: frames on their way in, and answers in the same kind of frame."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa
from pyarrow import parquet

from ..errors import GraphmillError
from ..io.ids import places
from ..io.table import UNNAMED, Column, Table
from ..io.typed import table_of

# A path, or a frame of pandas, polars or Arrow.
TableLike = Any
ARROW = "pyarrow"


def is_path(table: TableLike) -> bool:
    return isinstance(table, str | os.PathLike)


def columns_of(frame: Any) -> dict[str, Any]:
    """A pandas frame's index comes first, as it does in the frame's CSV file."""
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


class Frames:
    """Writes frames as Parquet files in a folder, so that they are read as any file is.

    `library` is that of the first frame, if there was one.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.library: str | None = None
        self._written: dict[Path, Table] = {}

    def path(self, table: TableLike, name: str) -> str:
        """The absolute path of a file with the table. `name` stands for a frame in messages."""
        if is_path(table):
            return str(Path(table).expanduser().absolute())
        frame = nw.from_native(table, eager_only=True, pass_through=True)
        if not isinstance(frame, nw.DataFrame):
            raise GraphmillError(
                f"`{name}` must be a path, or a frame of pandas, polars or Arrow, and not "
                f"{type(table).__name__}."
            )
        self.library = self.library or frame.implementation.value
        # A table's name is the user's text, and must not lead out of the folder.
        stem = re.sub(r"[^\w-]", "_", name)[:100]
        path = self.folder / f"{stem}.parquet"
        if path in self._written:
            path = path.with_stem(f"{stem}-{len(self._written) + 1}")
        # Arrow alone would refuse a pandas column of mixed types.
        native = table if frame.implementation.is_pandas() else frame.to_arrow()
        self._written[path] = table_of(name, columns_of(native))
        parquet.write_table(self._written[path].content, path)
        return str(path)

    def column(self, path: str, name: object) -> Column | None:
        """None unless the path is that of a frame with such a column."""
        table = self._written.get(Path(path).absolute())
        return table[str(name)] if table is not None and name in table.names else None


@contextmanager
def temporary_folder() -> Iterator[Path]:
    """An error that leaves the block names its files without the folder, which is gone by then."""
    with TemporaryDirectory(prefix="graphmill-") as folder:
        try:
            yield Path(folder).resolve()
        except GraphmillError as error:
            message = str(error).replace(f"{Path(folder).resolve()}{os.sep}", "")
            raise GraphmillError(message) from None


def with_types(table: pa.Table, types: Mapping[str, pa.DataType]) -> pa.Table:
    """Those columns of text in the caller's own types, where every value is of that type."""
    for name in types.keys() & set(table.column_names):
        if table[name].type in (pa.string(), pa.large_string()):
            with suppress(pa.ArrowException):
                column = table[name].cast(types[name])
                table = table.set_column(table.column_names.index(name), name, column)
    return table


def in_order_of(table: pa.Table, ids: Column) -> tuple[pa.Table, bool]:
    """The rows in the order of the caller's ids, and then any others.

    The flag says whether there is exactly one row for each id.
    """
    found = places(ids.cells, table["id"].combine_chunks())
    others = np.setdiff1d(np.arange(len(table)), found)
    ordered = table.take(np.r_[found[found >= 0], others])
    if len(others) or (found < 0).any():
        return with_types(ordered, {"id": ids.values.type}), False
    return ordered.set_column(table.column_names.index("id"), "id", ids.values), True


def as_frame(table: pa.Table, library: str, like: TableLike = None) -> Any:
    """The table as a frame of that library. It takes the index of a pandas frame of its length."""
    frame = nw.from_arrow(table, backend=cast(Any, library)).to_native()
    if library == "pandas" and hasattr(like, "iloc") and len(like) == len(frame):
        frame.index = like.index
    return frame
