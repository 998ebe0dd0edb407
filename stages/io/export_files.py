"""Finding the tables of a database export: files in a folder, or the tables of a SQLite file."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import GraphmillError
from ..settings.tables import TableFile, settings_from
from .files import COMPRESSIONS, format_of, is_parquet
from .sqlite import DeclaredKeys, declared_keys, is_sqlite
from .typed import VERSIONED_FORMATS
from .workbooks import WORKBOOKS

FORMATS = (".csv", ".tsv", ".tab", ".txt", ".asc", ".dat", ".parquet", ".pq", *WORKBOOKS)
# Hidden files, a spreadsheet's lock files, and text that comes with an export.
NOT_A_TABLE = re.compile(r"[._~].*|(read_?me|licen[cs]e|changelog|notes)\.txt", re.IGNORECASE)


class ExportFile(NamedTuple):
    settings: TableFile
    declared: DeclaredKeys = DeclaredKeys()


def export_files(
    paths: Sequence[str] | Mapping[str, str], reading: Mapping[str, Any]
) -> dict[str, ExportFile]:
    """Find the tables, by name. `reading` has the settings of a `TableFile` that all share."""
    if isinstance(paths, Mapping):
        return {name: _file(path, reading) for name, path in paths.items()}
    files: dict[str, ExportFile] = {}
    for name, file in (
        table for location in paths for table in _tables_in(Path(location), reading)
    ):
        if name in files:
            raise GraphmillError(
                f"{files[name].settings.path} and {file.settings.path} are both the table {name}. "
                "Rename or move one."
            )
        files[name] = file
    if not files:
        raise GraphmillError(f"There is no table in {', '.join(paths)}.")
    return files


def _tables_in(location: Path, reading: Mapping[str, Any]) -> Iterator[tuple[str, ExportFile]]:
    if not location.exists():
        raise GraphmillError(f"There is no file or folder {location}.")
    paths = sorted(filter(_is_table, location.iterdir())) if location.is_dir() else [location]
    for path in paths:
        if is_sqlite(path):
            for name, declared in declared_keys(str(path)).items():
                yield name, _file(str(path), {**reading, "table": name})._replace(declared=declared)
        else:
            name = Path(path.stem).stem if path.suffix in COMPRESSIONS else path.stem
            yield name, _file(str(path), reading)


def _is_table(path: Path) -> bool:
    if NOT_A_TABLE.fullmatch(path.name):
        return False
    if path.is_dir():  # of Parquet parts, which a run's own folders are not
        parts = [*path.glob("*"), *path.glob("*=*/**/*")]
        is_versioned = any(any(path.glob(metadata)) for metadata in VERSIONED_FORMATS.values())
        return is_versioned or any(is_parquet(str(part)) for part in parts)
    return format_of(str(path)) in FORMATS or is_sqlite(path)


def _file(path: str, reading: Mapping[str, Any]) -> ExportFile:
    return ExportFile(settings_from(TableFile, reading, path=path))
