"""Resolving the TABLE.COLUMN references in the options for linked tables."""

import difflib
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from ..errors import GraphmillError, unknown
from ..io.table import Table
from ..settings.tables import Kind
from ..settings.targets import AGGREGATES
from .options import NONE, InitOptions

# A table's name, and its own spelling of a column's name.
ColumnRef = tuple[str, str]


@dataclass(frozen=True)
class ResolvedOptions:
    """The options for linked tables, checked against those tables. None stands for `none`.

    subject: the table that has the label, or whose rows are aggregated into one
    delays:  by table, its `known_after`
    omitted: the columns that are to be left out
    """

    subject: str
    label: ColumnRef | None
    ids: dict[str, str | None]
    links: dict[ColumnRef, str | None]
    times: dict[str, str | None]
    outcomes: list[ColumnRef]
    delays: dict[str, str]
    omitted: list[ColumnRef]
    kinds: dict[ColumnRef, Kind]


def check_target_options(options: InitOptions, table_names: Collection[str]) -> None:
    """Check what can be checked before any table is read."""
    if len(options.stated("label", *AGGREGATES)) != 1 or options.label[1:]:
        raise GraphmillError(
            "Say what to predict: one column, with `label: TABLE.COLUMN`; or what will happen "
            "`within` some time, with one of `any: TABLE`, `count: TABLE`, `sum: TABLE.COLUMN` and "
            "`mean: TABLE.COLUMN`."
        )
    if options.label:
        options.refuse(("entity", "via"), "goes with a derived label only.")
    else:
        options.refuse(("label_kind", "separator", "positive", "split"), "goes with `label` only.")
    for name in options.leave_out:
        if not any(name == table or name.startswith(f"{table}.") for table in table_names):
            raise GraphmillError(f"`leave_out`: {unknown('table', name, table_names)}")


def resolve_options(options: InitOptions, tables: Mapping[str, Table]) -> ResolvedOptions:
    label = _column("label", options.label[0], tables) if options.label else None
    if label:
        subject = label[0]
    else:
        ((aggregate, of),) = options.stated(*AGGREGATES).items()
        is_column = aggregate in ("sum", "mean")
        subject = _column(aggregate, of, tables)[0] if is_column else _table(aggregate, of, tables)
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
    if label and times.get(subject, NONE) is None:  # then no row is later than an example
        times = dict.fromkeys(tables)
    delays = (delay.rpartition("=") for delay in options.known_after)
    omitted = (name for name in options.leave_out if name.rpartition(".")[0] in tables)
    return ResolvedOptions(
        subject=subject,
        label=label,
        ids=dict(_column_or_none("id", value, tables) for value in options.id),
        links=links,
        times=times,
        outcomes=[_column("outcome", column, tables) for column in options.outcome],
        delays={_table("known_after", name or subject, tables): delay for name, _, delay in delays},
        omitted=[_column("leave_out", name, tables) for name in omitted],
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
