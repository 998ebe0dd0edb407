"""Opening a user's table, in whichever format it is."""

from collections.abc import Collection
from pathlib import Path

import pyarrow as pa

from ..errors import GraphmillError, raise_system_error
from ..settings.tables import EdgeTable, TableFile
from .archives import unpacked_size
from .delimited import TextFile, decode
from .networks import (
    MATRIX_MARKET,
    XML_FORMATS,
    read_matrix_market,
    read_sif,
    read_xml,
)
from .sqlite import is_sqlite, read_sqlite
from .stray_rows import without_repeated_headers
from .table import Table
from .typed import read_parquet, require_room
from .workbooks import WORKBOOKS, read_sheet

COMPRESSIONS = (".gz", ".bz2", ".zst", ".lz4")


def is_parquet(path: str) -> bool:
    return Path(path).suffix.lower() in (".parquet", ".pq")


def format_of(path: str) -> str:
    """The suffix in lower case, less that of a compression."""
    name = Path(path)
    return (Path(name.stem) if name.suffix in COMPRESSIONS else name).suffix.lower()


def read_table(file: TableFile, wanted: Collection[str] = ()) -> Table:
    """A table of nodes or graphs. The `wanted` columns help to find its sheet and its header."""
    opened = open_table(file, wanted)
    if isinstance(opened, Table):
        return opened
    return without_repeated_headers(opened.table(opened.layout(file.header, wanted), file.header))


def open_table(file: TableFile, wanted: Collection[str] = ()) -> Table | TextFile:
    """Text has yet to be divided into cells, because its header may be in doubt."""
    try:
        opened = _open(file, wanted)
    except (OSError, pa.ArrowException) as error:
        raise_system_error(error, file.path)
        raise GraphmillError(f"{file.path} cannot be read as a table: {error}") from error
    return opened.with_settings(file) if isinstance(opened, Table) else opened


def _open(file: TableFile, wanted: Collection[str]) -> Table | TextFile:
    path = file.path
    suffix = format_of(path)
    if is_parquet(path) or Path(path).is_dir():
        return read_parquet(path)
    if is_sqlite(path):
        return read_sqlite(path, file.table)
    with pa.input_stream(path) as stream:
        require_room(path, unpacked_size(stream, path))
    if suffix in WORKBOOKS:
        return read_sheet(file, wanted)
    with pa.input_stream(path) as stream:
        content = stream.read()
    if suffix in XML_FORMATS:
        return read_xml(path, content, suffix, isinstance(file, EdgeTable))
    if content[: len(MATRIX_MARKET)].lower() == MATRIX_MARKET:
        return read_matrix_market(path, content)
    text = decode(file, content)
    return read_sif(text) if suffix == ".sif" else text
