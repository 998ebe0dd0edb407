"""Opening a table file in any of the supported formats."""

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
from .table import Table
from .typed import read_parquet, require_table_fits
from .workbooks import WORKBOOKS, read_sheet

COMPRESSIONS = (".gz", ".bz2", ".zst", ".lz4")


def is_parquet(path: str) -> bool:
    return Path(path).suffix.lower() in (".parquet", ".pq")


def format_of(path: str) -> str:
    """Return a file's lower-case suffix, ignoring a compression suffix such as .gz."""
    name = Path(path)
    return (Path(name.stem) if name.suffix in COMPRESSIONS else name).suffix.lower()


def open_file(file: TableFile, expected_columns: Collection[str] = ()) -> Table | TextFile:
    """Read a table. Delimited text is left unsplit, as its header may be ambiguous."""
    try:
        opened = _open(file, expected_columns)
    except (OSError, pa.ArrowException) as error:
        raise_system_error(error, file.path)
        raise GraphmillError(f"{file.path} cannot be read as a table: {error}") from error
    return opened.with_settings(file) if isinstance(opened, Table) else opened


def _open(file: TableFile, expected_columns: Collection[str]) -> Table | TextFile:
    path = file.path
    suffix = format_of(path)
    if is_parquet(path) or Path(path).is_dir():
        return read_parquet(path)
    if is_sqlite(path):
        return read_sqlite(path, file.table)
    with pa.input_stream(path) as stream:
        require_table_fits(path, unpacked_size(stream, path))
    if suffix in WORKBOOKS:
        return read_sheet(file, expected_columns)
    with pa.input_stream(path) as stream:
        content = stream.read()
    if suffix in XML_FORMATS:
        return read_xml(path, content, suffix, isinstance(file, EdgeTable))
    if content[: len(MATRIX_MARKET)].lower() == MATRIX_MARKET:
        return read_matrix_market(path, content)
    text = decode(file, content)
    return read_sif(text) if suffix == ".sif" else text
