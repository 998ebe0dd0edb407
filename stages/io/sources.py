"""Finding and opening tables: files in any of the supported formats, or tables in memory."""

import hashlib
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa
from scipy import sparse

from ..errors import GraphmillError, raise_system_error
from ..settings.tables import EdgeTable, TableFile, settings_from
from .delimited import TextFile, decode
from .integrity import unpacked_size
from .networks import MATRIX_MARKET, XML_FORMATS, read_matrix_market, read_sif, read_xml
from .sqlite import DeclaredKeys, declared_keys, is_sqlite, read_sqlite
from .stray_rows import without_repeated_headers
from .table import Table
from .typed import VERSIONED_FORMATS, read_parquet, require_table_fits
from .workbooks import WORKBOOKS, read_sheet

COMPRESSIONS = (".gz", ".bz2", ".zst", ".lz4")
PARQUET = (".parquet", ".pq")
FORMATS = (".csv", ".tsv", ".tab", ".txt", ".asc", ".dat", *PARQUET, *WORKBOOKS)
# Hidden files, a spreadsheet's lock files, and text that comes with an export.
NOT_A_TABLE = re.compile(r"[._~].*|(read_?me|licen[cs]e|changelog|notes)\.txt", re.IGNORECASE)


class Source(Protocol):
    """A table that is held in memory, and not in a file."""

    @property
    def fingerprint(self) -> str:
        """A digest of the content, which decides whether finished jobs can be reused."""

    def read(self) -> Table: ...


@dataclass(frozen=True, eq=False)
class InMemory:
    """A table in memory, such as a caller's data frame."""

    table: Table

    @cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for batch in self.table.content.combine_chunks().to_batches():
            digest.update(batch.schema.serialize())
            digest.update(batch.serialize())
        return digest.hexdigest()

    def read(self) -> Table:
        return self.table


@dataclass(frozen=True, eq=False)
class InMemoryMatrix:
    """A feature matrix in memory, which takes the place of a `feature_file`."""

    matrix: np.ndarray | sparse.csr_array

    @cached_property
    def fingerprint(self) -> str:
        x = self.matrix
        arrays = [x] if isinstance(x, np.ndarray) else [x.data, x.indices, x.indptr]
        digest = hashlib.sha256(f"{x.shape} {x.dtype}".encode())
        for array in arrays:
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()


# The sources that are not files, by the name that the settings give as their `path`.
Sources = Mapping[str, Source | InMemoryMatrix]
NO_SOURCES: Sources = MappingProxyType({})


def read_table(
    settings: TableFile, expected_columns: Collection[str] = (), sources: Sources = NO_SOURCES
) -> Table:
    """Read a table with a header. The expected columns help to find its sheet and header row."""
    content = open_table(settings, expected_columns, sources)
    if isinstance(content, Table):
        return content
    layout = content.layout(settings.header, expected_columns)
    return without_repeated_headers(content.table(layout, settings.header))


def open_table(
    settings: TableFile, expected_columns: Collection[str], sources: Sources
) -> Table | TextFile:
    """Open a table. Delimited text is left unparsed, as its header may be ambiguous."""
    path = settings.path
    if source := sources.get(path):
        assert not isinstance(source, InMemoryMatrix)
        return source.read().with_settings(settings)
    if not Path(path).exists():
        raise GraphmillError(f"There is no file {path}.")
    try:
        table = _open_file(settings, expected_columns)
    except (OSError, pa.ArrowException) as error:
        raise_system_error(error, path)
        raise GraphmillError(f"{path} cannot be read as a table: {error}") from error
    return table.with_settings(settings) if isinstance(table, Table) else table


def _open_file(settings: TableFile, expected_columns: Collection[str]) -> Table | TextFile:
    path = settings.path
    suffix = format_of(path)
    if Path(path).suffix.lower() in PARQUET or Path(path).is_dir():
        return read_parquet(path)
    if is_sqlite(path):
        return read_sqlite(path, settings.table)
    with pa.input_stream(path) as stream:
        require_table_fits(path, unpacked_size(stream, path))
    if suffix in WORKBOOKS:
        return read_sheet(settings, expected_columns)
    with pa.input_stream(path) as stream:
        content = stream.read()
    if suffix in XML_FORMATS:
        return read_xml(path, content, suffix, isinstance(settings, EdgeTable))
    if content[: len(MATRIX_MARKET)].lower() == MATRIX_MARKET:
        return read_matrix_market(path, content)
    text = decode(settings, content)
    return read_sif(text) if suffix == ".sif" else text


def format_of(path: str | Path) -> str:
    """Return a file's lower-case suffix, ignoring a compression suffix such as .gz."""
    name = Path(path)
    return (Path(name.stem) if name.suffix in COMPRESSIONS else name).suffix.lower()


class DiscoveredTable(NamedTuple):
    """A table's settings, and the keys that its database declares."""

    settings: TableFile
    declared: DeclaredKeys = DeclaredKeys()


def discover_tables(
    paths: Sequence[str] | Mapping[str, str], file_options: Mapping[str, Any]
) -> dict[str, DiscoveredTable]:
    """Find the tables, by name. `file_options` are `TableFile` settings that apply to them all."""
    settings_for = partial(settings_from, TableFile, file_options)
    if isinstance(paths, Mapping):
        return {name: DiscoveredTable(settings_for(path=path)) for name, path in paths.items()}
    files: dict[str, DiscoveredTable] = {}

    def add(name: str, file: DiscoveredTable) -> None:
        if name in files:
            raise GraphmillError(
                f"{files[name].settings.path} and {file.settings.path} are both the table {name}. "
                "Rename or move one."
            )
        files[name] = file

    for path in (path for location in paths for path in _table_paths(Path(location))):
        if is_sqlite(path):
            for name, keys in declared_keys(str(path)).items():
                add(name, DiscoveredTable(settings_for(path=str(path), table=name), keys))
        else:
            name = Path(path.stem).stem if path.suffix in COMPRESSIONS else path.stem
            add(name, DiscoveredTable(settings_for(path=str(path))))
    if not files:
        raise GraphmillError(f"There is no table in {', '.join(paths)}.")
    return files


def _table_paths(location: Path) -> list[Path]:
    if not location.exists():
        raise GraphmillError(f"There is no file or folder {location}.")
    return sorted(filter(_is_table, location.iterdir())) if location.is_dir() else [location]


def _is_table(path: Path) -> bool:
    if NOT_A_TABLE.fullmatch(path.name):
        return False
    # A folder is a table only if it holds Parquet files, or is a Delta Lake, Iceberg or Hudi table.
    if path.is_dir():
        parts = [*path.glob("*"), *path.glob("*=*/**/*")]
        is_versioned = any(any(path.glob(metadata)) for metadata in VERSIONED_FORMATS.values())
        return is_versioned or any(part.suffix.lower() in PARQUET for part in parts)
    return format_of(path) in FORMATS or is_sqlite(path)
