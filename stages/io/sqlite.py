"""Read-only access to the tables of a SQLite database, and to its declared keys."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from ..errors import GraphmillError, unknown
from ..logs import get_logger
from ..settings.tables import KEY_JOINER
from .table import Table
from .typed import table_from_columns

SIGNATURE = b"SQLite format 3\0"

log = get_logger(__name__)


class DeclaredKeys(NamedTuple):
    """A table's primary `key`, and each foreign key's referenced table and column, in `links`.

    A compound key is spelled `a+b`.
    """

    key: str | None = None
    links: dict[str, tuple[str, str]] = {}


def is_sqlite(path: str | Path) -> bool:
    if not Path(path).is_file():
        return False
    with Path(path).open("rb") as file:
        return file.read(len(SIGNATURE)) == SIGNATURE


def read_sqlite(path: str, name: str | None) -> Table:
    """Read a table or a view. `name` may be None if the database has only one."""
    with _connect(path) as database:
        names = _list_tables(database, "table", "view")
        if name is None:
            choices = _ordinary_tables(database) + _list_tables(database, "view") or names
            if len(choices) != 1:
                raise GraphmillError(f"{path}: set `table` to one of: {', '.join(choices)}.")
            name = choices[0]
        if name not in names:
            raise GraphmillError(f"{path}: {unknown('table', name, names)}")
        quoted_name = name.replace('"', '""')
        cursor = database.execute(f'SELECT * FROM "{quoted_name}"')
        columns = [description[0] for description in cursor.description]
        values = list(zip(*cursor, strict=True)) or [()] * len(columns)
    content = dict(zip(columns, values, strict=True))
    return table_from_columns(f"{path}, table {name}", content, first_row=1)


def declared_keys(path: str) -> dict[str, DeclaredKeys]:
    """Return the keys of each ordinary table."""
    with _connect(path) as database:
        names = _ordinary_tables(database)
        if skipped := [name for name in _list_tables(database, "table") if name not in names]:
            log.info(
                "%s: virtual tables and their storage are not read: %s.", path, ", ".join(skipped)
            )
        query = "SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk"
        keys = {name: [column for (column,) in database.execute(query, [name])] for name in names}
        return {
            name: DeclaredKeys(KEY_JOINER.join(key) or None, _foreign_keys(database, name, keys))
            for name, key in keys.items()
        }


def _foreign_keys(
    database: sqlite3.Connection, name: str, primary_keys: dict[str, list[str]]
) -> dict[str, tuple[str, str]]:
    # SQL ignores the letter case of names.
    tables = {table.lower(): table for table in primary_keys}
    query = 'SELECT id, "table", "from", "to" FROM pragma_foreign_key_list(?) ORDER BY id, seq'
    links = {}
    for _, rows in groupby(database.execute(query, [name]), itemgetter(0)):
        _, (parent, *_), columns, referenced = zip(*rows, strict=True)
        parent = tables.get(parent.lower(), parent)
        key = primary_keys.get(parent, [])
        if None in referenced:
            referenced = tuple(key)
        by_referenced = dict(zip(map(str.lower, referenced), columns, strict=False))
        if by_referenced and by_referenced.keys() == set(map(str.lower, key)):
            columns, referenced = tuple(by_referenced[part.lower()] for part in key), tuple(key)
        if len(columns) == len(referenced):
            links[KEY_JOINER.join(columns)] = parent, KEY_JOINER.join(referenced)
    return links


def _list_tables(database: sqlite3.Connection, *types: str) -> list[str]:
    objects = database.execute("SELECT name, type FROM sqlite_master ORDER BY name")
    return [name for name, kind in objects if kind in types and not name.startswith("sqlite_")]


def _ordinary_tables(database: sqlite3.Connection) -> list[str]:
    """List the tables other than virtual ones, such as a full-text index, and their shadows."""
    names = _list_tables(database, "table")
    query = "SELECT name FROM sqlite_master WHERE type = 'table' AND NOT rootpage"
    for (virtual,) in database.execute(query).fetchall():
        shadows = [name for name in names if name.startswith(f"{virtual}_")]
        # SQLite tells shadows from other tables with that prefix only if it has the extension.
        with suppress(sqlite3.OperationalError):
            database.execute("SELECT * FROM pragma_table_info(?)", [virtual]).fetchall()
            types = dict(database.execute("SELECT name, type FROM pragma_table_list"))
            shadows = [name for name in shadows if types[name] == "shadow"]
        names = [name for name in names if name not in (virtual, *shadows)]
    return names


@contextmanager
def _connect(path: str) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(f"{Path(path).resolve().as_uri()}?mode=ro", uri=True)) as db:
            yield db
    except sqlite3.Error as error:
        raise GraphmillError(f"{path} cannot be read as a SQLite database: {error}") from error
