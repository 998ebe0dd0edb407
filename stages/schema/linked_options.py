"""Resolving the TABLE.COLUMN references in the options for linked tables."""

import difflib
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from ..errors import GraphmillError, unknown
from ..io.table import Table
from ..settings.schema import AGGREGATES
from ..settings.tables import Kind
from .options import NONE, InitOptions

# A table's name, and a column's name as the file spells it.
ColumnRef = tuple[str, str]


@dataclass(frozen=True)
class ResolvedOptions:
    """The `InitOptions` for linked tables, with their table and column names resolved.

    None in `ids`, `links` or `times` means that the user disabled that key or timestamp.

    label_source: the table that has the label, or whose rows are aggregated into a label
    outcomes:     the columns that are filled in after their row's timestamp
    known_after:  by table, the delay until its label and outcomes are known
    """

    label_source: str
    label: ColumnRef | None
    ids: dict[str, str | None]
    links: dict[ColumnRef, str | None]
    times: dict[str, str | None]
    outcomes: list[ColumnRef]
    known_after: dict[str, str]
    leave_out: list[ColumnRef]
    kinds: dict[ColumnRef, Kind]


def check_target_options(options: InitOptions, table_names: Collection[str]) -> None:
    """Check what can be checked before any table is read."""
    if len(options.explicit("label", *AGGREGATES)) != 1 or options.label[1:]:
        raise GraphmillError(
            "Say what to predict: one column, with `label: TABLE.COLUMN`; or what will happen "
            "`within` some time, with one of `any: TABLE`, `count: TABLE`, `sum: TABLE.COLUMN` and "
            "`mean: TABLE.COLUMN`."
        )
    if options.label:
        options.refuse(("entity", "via"), "is only valid with a derived label.")
    else:
        options.refuse(
            ("label_kind", "separator", "positive", "split"), "is only valid with `label`."
        )
    for name in options.leave_out:
        if not any(name == table or name.startswith(f"{table}.") for table in table_names):
            raise GraphmillError(f"`leave_out`: {unknown('table', name, table_names)}")


def resolve_options(options: InitOptions, tables: Mapping[str, Table]) -> ResolvedOptions:
    label = _column("label", options.label[0], tables) if options.label else None
    if label:
        label_source = label[0]
    else:
        ((aggregate, of),) = options.explicit(*AGGREGATES).items()
        is_column = aggregate in ("sum", "mean")
        label_source = (
            _column(aggregate, of, tables)[0] if is_column else _table(aggregate, of, tables)
        )
    links = {}
    for link in options.link:
        column, _, target = link.rpartition("=")
        if not (column and target):
            raise GraphmillError(f"`link` takes TABLE.COLUMN=TABLE, and not '{link}'.")
        # A node type needs no table, but a name that is nearly a table's is a typing error.
        is_near = difflib.get_close_matches(target.lower(), map(str.lower, tables), 1, 0.8)
        if target not in (NONE, *tables) and is_near:
            raise GraphmillError(f"`link`: {unknown('table', target, tables)}")
        links[_column("link", column, tables)] = None if target == NONE else target
    times = dict(_column_or_none("time", value, tables) for value in options.time)
    if label and times.get(label_source, NONE) is None:  # untimed examples make a static graph
        times = dict.fromkeys(tables)
    delays = (delay.rpartition("=") for delay in options.known_after)
    leave_out = (name for name in options.leave_out if name.rpartition(".")[0] in tables)
    return ResolvedOptions(
        label_source=label_source,
        label=label,
        ids=dict(_column_or_none("id", value, tables) for value in options.id),
        links=links,
        times=times,
        outcomes=[_column("outcome", column, tables) for column in options.outcome],
        known_after={
            _table("known_after", name or label_source, tables): delay for name, _, delay in delays
        },
        leave_out=[_column("leave_out", name, tables) for name in leave_out],
        kinds={_column("kinds", name, tables): kind for name, kind in options.kinds.items()},
    )


def _table(option: str, name: str, tables: Collection[str]) -> str:
    if name not in tables:
        raise GraphmillError(f"`{option}`: {unknown('table', name, tables)}")
    return name


def _column(option: str, value: str, tables: Mapping[str, Table]) -> ColumnRef:
    """Resolve TABLE.COLUMN, or the name of a column that only one table has."""
    if prefixes := [name for name in tables if value.startswith(f"{name}.")]:
        name = max(prefixes, key=len)
        return name, tables[name].find(value.removeprefix(f"{name}."))
    owners = [name for name, table in tables.items() if value in table.names]
    if len(owners) == 1:
        return owners[0], value
    raise GraphmillError(
        f"`{option}` takes TABLE.COLUMN, and not '{value}'. The tables are: "
        f"{', '.join(owners or tables)}."
    )


def _column_or_none(option: str, value: str, tables: Mapping[str, Table]) -> tuple[str, str | None]:
    """Resolve TABLE.COLUMN, TABLE=COLUMN or TABLE=none."""
    name, _, column = value.rpartition("=")
    if not name:
        return _column(option, value, tables)
    table = tables[_table(option, name, tables)]
    return name, None if column == NONE else table.find(column)
