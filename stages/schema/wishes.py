"""What a user tells `init` of linked tables, with each name checked against the tables."""

import difflib
from collections.abc import Collection, Mapping
from typing import Annotated, Any, Self, get_args

from pydantic import BeforeValidator, ConfigDict

from ..errors import GraphmillError, unknown
from ..io.table import Table
from ..settings.strict import Strict, checked
from ..settings.tables import Kind, LabelKind, UnknownNodes
from ..settings.targets import AGGREGATES

NONE = "none"
# A table's name, and its own spelling of a column's.
Place = tuple[str, str]


def _as_list(given: object) -> object:
    if isinstance(given, Mapping):
        return [f"{key}={NONE if value is None else value}" for key, value in given.items()]
    return given if isinstance(given, list | tuple) else [given]


Several = Annotated[list[str], BeforeValidator(_as_list)]


class Wishes(Strict):
    """The flags of `graphmill init --tables`, as they were given."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    label: str | None = None
    label_kind: LabelKind | None = None
    separator: str | None = None
    positive: Several = []
    split: str | None = None
    any: str | None = None
    count: str | None = None
    sum: str | None = None
    mean: str | None = None
    entity: str | None = None
    via: str | None = None
    within: str | None = None
    id: Several = []
    link: Several = []
    time: Several = []
    outcome: Several = []
    known_after: Several = []
    leave_out: Several = []
    kinds: Several = []
    unknown_nodes: UnknownNodes | None = None

    @classmethod
    def of(cls, keys: Mapping[str, Any]) -> Self:
        flags = cls.model_fields.keys()
        if extra := keys.keys() - flags:
            raise GraphmillError(f"With --tables: {unknown('argument', min(extra), flags)}")
        wishes = checked(cls, keys)
        if len([key for key in ("label", *AGGREGATES) if getattr(wishes, key)]) != 1:
            raise GraphmillError(
                "Say what to predict: a column, with --label TABLE.COLUMN; or what will happen "
                "--within some time, with one of --any TABLE, --count TABLE, --sum TABLE.COLUMN "
                "and --mean TABLE.COLUMN."
            )
        idle = (
            ("entity", "via") if wishes.label else ("label_kind", "separator", "positive", "split")
        )
        for key in (key for key in idle if getattr(wishes, key)):
            fitting = "a derived label" if wishes.label else "--label"
            raise GraphmillError(f"--{key.replace('_', '-')} goes with {fitting} only.")
        return wishes

    def check_tables(self, names: Collection[str]) -> None:
        for name in self.leave_out:
            if not any(name == table or name.startswith(f"{table}.") for table in names):
                raise GraphmillError(f"--leave-out: {unknown('table', name, names)}")


class Answers(Wishes):
    """With the tables and the columns that the flags name. None stands for `none`.

    `subject` is the table that has the label, or whose rows are aggregated.
    """

    subject: str
    labelled: Place | None
    ids: dict[str, str | None]
    links: dict[Place, str | None]
    times: dict[str, str | None]
    outcomes: list[Place]
    delays: dict[str, str]
    omitted: list[Place]
    stated_kinds: dict[Place, Kind]


def resolved(wishes: Wishes, tables: Mapping[str, Table]) -> Answers:
    labelled = _place("--label", wishes.label, tables) if wishes.label else None
    if aggregated := wishes.sum or wishes.mean:
        subject = _place("--sum or --mean", aggregated, tables)[0]
    elif counted := wishes.any or wishes.count:
        subject = _table("--any or --count", counted, tables)
    else:
        assert labelled
        subject = labelled[0]
    links = dict(_pair("--link", link, "TABLE.COLUMN=TABLE") for link in wishes.link)
    # A type needs no table, but a name that is nearly a table's is a slip.
    for target in set(links.values()) - {NONE, *tables}:
        if difflib.get_close_matches(target.lower(), map(str.lower, tables), 1, 0.8):
            raise GraphmillError(f"--link: {unknown('table', target, tables)}")
    kinds = dict(_pair("--kind", kind, "TABLE.COLUMN=KIND") for kind in wishes.kinds)
    for kind in set(kinds.values()) - set(get_args(Kind)):
        raise GraphmillError(f"--kind: {unknown('kind', kind, get_args(Kind))}")
    times = dict(_column_or_none("--time", given, tables) for given in wishes.time)
    if labelled and times.get(subject, NONE) is None:  # then no row is later than an example
        times = dict.fromkeys(tables)
    delays = (delay.rpartition("=") for delay in wishes.known_after)
    left_out = (name for name in wishes.leave_out if name.rpartition(".")[0] in tables)
    found: dict[str, Any] = {
        "subject": subject,
        "labelled": labelled,
        "ids": dict(_column_or_none("--id", given, tables) for given in wishes.id),
        "times": times,
        "links": {
            _place("--link", column, tables): None if target == NONE else target
            for column, target in links.items()
        },
        "outcomes": [_place("--outcome", column, tables) for column in wishes.outcome],
        "delays": {
            _table("--known-after", name or subject, tables): delay for name, _, delay in delays
        },
        "omitted": [_place("--leave-out", name, tables) for name in left_out],
        "stated_kinds": {_place("--kind", name, tables): kind for name, kind in kinds.items()},
    }
    return Answers(**wishes.model_dump(), **found)


def _table(flag: str, name: str, tables: Collection[str]) -> str:
    if name not in tables:
        raise GraphmillError(f"{flag}: {unknown('table', name, tables)}")
    return name


def _place(flag: str, given: str, tables: Mapping[str, Table]) -> Place:
    """From TABLE.COLUMN, or from the name of a column that only one table has."""
    owners = [name for name in tables if given.startswith(f"{name}.")]
    if owners:
        name = max(owners, key=len)
        return name, tables[name].find(given.removeprefix(f"{name}."))
    having = [name for name, table in tables.items() if given in table.names]
    if len(having) == 1:
        return having[0], given
    raise GraphmillError(
        f"{flag} takes TABLE.COLUMN, and not '{given}'. The tables are: "
        f"{', '.join(having or tables)}."
    )


def _pair(flag: str, given: str, form: str) -> tuple[str, str]:
    left, _, right = given.rpartition("=")
    if not (left and right):
        raise GraphmillError(f"{flag} takes {form}, and not '{given}'.")
    return left, right


def _column_or_none(flag: str, given: str, tables: Mapping[str, Table]) -> tuple[str, str | None]:
    """From TABLE.COLUMN, TABLE=COLUMN or TABLE=none."""
    name, _, column = given.rpartition("=")
    if not name:
        return _place(flag, given, tables)
    table = tables[_table(flag, name, tables)]
    return name, None if column == NONE else table.find(column)
