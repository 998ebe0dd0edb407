"""Finding the tables of a database export: files in a folder, or the tables of a SQLite file."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import GraphmillError
from ..settings.tables import TableFile, settings_from
from .sources import COMPRESSIONS, PARQUET, format_of
from .sqlite import DeclaredKeys, declared_keys, is_sqlite
from .typed import VERSIONED_FORMATS
from .workbooks import WORKBOOKS

FORMATS = (".csv", ".tsv", ".tab", ".txt", ".asc", ".dat", *PARQUET, *WORKBOOKS)
# Hidden files, a spreadsheet's lock files, and text that comes with an export.
NOT_A_TABLE = re.compile(r"[._~].*|(read_?me|licen[cs]e|changelog|notes)\.txt", re.IGNORECASE)


class ExportFile(NamedTuple):
    """A table's settings, and the keys that its database declares."""

    settings: TableFile
    declared: DeclaredKeys = DeclaredKeys()


def export_files(
    paths: Sequence[str] | Mapping[str, str], file_options: Mapping[str, Any]
) -> dict[str, ExportFile]:
    """Find the tables, by name. `file_options` are `TableFile` settings that apply to them all."""
    settings_for = partial(settings_from, TableFile, file_options)
    if isinstance(paths, Mapping):
        return {name: ExportFile(settings_for(path=path)) for name, path in paths.items()}
    files: dict[str, ExportFile] = {}

    def add(name: str, file: ExportFile) -> None:
        if name in files:
            raise GraphmillError(
                f"{files[name].settings.path} and {file.settings.path} are both the table {name}. "
                "Rename or move one."
            )
        files[name] = file

    for path in (path for location in paths for path in _table_paths(Path(location))):
        if is_sqlite(path):
            for name, keys in declared_keys(str(path)).items():
                add(name, ExportFile(settings_for(path=str(path), table=name), keys))
        else:
            name = Path(path.stem).stem if path.suffix in COMPRESSIONS else path.stem
            add(name, ExportFile(settings_for(path=str(path))))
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
    if path.is_dir():  # A folder is a table only if it holds Parquet files, or a versioned table.
        parts = [*path.glob("*"), *path.glob("*=*/**/*")]
        is_versioned = any(any(path.glob(metadata)) for metadata in VERSIONED_FORMATS.values())
        return is_versioned or any(part.suffix.lower() in PARQUET for part in parts)
    return format_of(path) in FORMATS or is_sqlite(path)
