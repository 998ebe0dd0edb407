"""Read-only access to the tables of a SQLite database, and to its declared keys."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from ..errors import GraphmillError, unknown
from .table import Table
from .typed import table_from_columns

SIGNATURE = b"SQLite format 3\0"


class DeclaredKeys(NamedTuple):
    """A table's single-column primary `key`, and its foreign keys' parent tables, `links`."""

    key: str | None = None
    links: dict[str, str] = {}
    has_compound_key: bool = False


def is_sqlite(path: str | Path) -> bool:
    if not Path(path).is_file():
        return False
    with Path(path).open("rb") as file:
        return file.read(len(SIGNATURE)) == SIGNATURE


def read_sqlite(path: str, name: str | None) -> Table:
    """Read a table or a view. `name` may be None if the database has only one."""
    with _connect(path) as database:
        names = _list_tables(database, "table", "view")
        if name is None and len(names) != 1:
            raise GraphmillError(f"{path}: set `table` to one of: {', '.join(names)}.")
        name = name or names[0]
        if name not in names:
            raise GraphmillError(f"{path}: {unknown('table', name, names)}")
        quoted_name = name.replace('"', '""')
        cursor = database.execute(f'SELECT * FROM "{quoted_name}"')
        columns = [description[0] for description in cursor.description]
        values = list(zip(*cursor, strict=True)) or [()] * len(columns)
    content = dict(zip(columns, values, strict=True))
    return table_from_columns(f"{path}, table {name}", content, first_row=1)


def declared_keys(path: str) -> dict[str, DeclaredKeys]:
    """Return each table's keys. A foreign key must be one column that references a primary key."""
    with _connect(path) as database:
        query = "SELECT name FROM pragma_table_info(?) WHERE pk"
        key_columns = {
            name: [column for (column,) in database.execute(query, [name])]
            for name in _list_tables(database, "table")
        }
        keys = {name: names[0] if len(names) == 1 else None for name, names in key_columns.items()}
        # SQL ignores the letter case of names.
        tables = {name.lower(): name for name in keys}
        keys_by_table = {}
        for name, key in keys.items():
            query = """SELECT "from", lower("table"), lower("to") FROM pragma_foreign_key_list(?)
                GROUP BY id HAVING count(*) = 1"""
            links = {
                column: tables[parent]
                for column, parent, referenced in database.execute(query, [name])
                if (parent_key := keys.get(tables.get(parent, "")))
                if referenced in (None, parent_key.lower())
            }
            keys_by_table[name] = DeclaredKeys(key, links, len(key_columns[name]) > 1)
    return keys_by_table


def _list_tables(database: sqlite3.Connection, *types: str) -> list[str]:
    objects = database.execute("SELECT name, type FROM sqlite_master ORDER BY name")
    return [name for name, kind in objects if kind in types and not name.startswith("sqlite_")]


@contextmanager
def _connect(path: str) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(f"{Path(path).resolve().as_uri()}?mode=ro", uri=True)) as db:
            yield db
    except sqlite3.Error as error:
        raise GraphmillError(f"{path} cannot be read as a SQLite database: {error}") from error
