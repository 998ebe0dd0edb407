"""The schema that `init` proposes for linked tables. A guess never overrides what the user said."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..data.features import why_no_feature
from ..data.foreign_keys import is_empty_key
from ..encoders.kinds import kind_of
from ..errors import GraphmillError
from ..io.export_files import ExportFile
from ..io.files import read_table
from ..io.ids import places
from ..io.layout import plain
from ..io.stray_rows import without_node_totals
from ..io.table import Table
from ..io.times import read_times
from ..settings.tables import Kind, NodeTable, settings_from
from .key_guesses import guess_key, guess_link, is_key_name
from .proposal import label_keys, names_rows, read_as, split_column
from .time_guesses import date_columns, guess_time, is_birth, is_later
from .wishes import NONE, Answers, Wishes, resolved

# A link to a table of so few rows, such as of statuses, is a category too.
FEW_ROWS = 200


@dataclass
class Draft:
    """A table with what has been found of it.

    labelling: the keys of its label, if it has that
    kinds:     of its features
    left_out:  the columns that nothing reads, each with the reason
    times:     (n,) its rows', in ticks
    """

    name: str
    file: ExportFile
    table: Table
    key: str | None = None
    links: dict[str, str] = field(default_factory=dict)
    time: str | dict[str, str] | None = None
    labelling: dict[str, Any] = field(default_factory=dict)
    kinds: dict[str, Kind] = field(default_factory=dict)
    stated_kinds: dict[str, Kind] = field(default_factory=dict)
    outcomes: list[str] = field(default_factory=list)
    known_after: str | None = None
    left_out: dict[str, str] = field(default_factory=dict)
    times: np.ndarray | None = None

    def keys(self, answers: Answers) -> dict[str, Any]:
        """As an entry of a study's `nodes`, without those that are at their defaults."""
        file = self.file.settings.model_copy(update=read_as(self.table))
        keys = file.model_dump(exclude_defaults=True)
        if keys.get("encoding") == "utf-8":
            del keys["encoding"]
        further = {
            "type": self.name,
            "id": self.key or ("id" in map(plain, self.table.names) and NONE),
            "links": self.links,
            "unknown_nodes": self.links and answers.unknown_nodes,
            "time": self.time,
            **self.labelling,
            "kinds": self.stated_kinds,
            "outcomes": self.outcomes,
            "known_after": self.known_after,
        }
        keys |= {key: value for key, value in further.items() if value}
        return keys | {"features": list(self.kinds)}


def propose_tables(files: Mapping[str, ExportFile], wishes: Wishes) -> tuple[list[Draft], Answers]:
    """The tables that links join to the predicted one."""
    wishes.check_tables(files)
    wanted = {name: file for name, file in files.items() if name not in wishes.leave_out}
    drafts = {name: Draft(name, file, read_table(file.settings)) for name, file in wanted.items()}
    answers = resolved(wishes, {name: draft.table for name, draft in drafts.items()})
    if not len(drafts[answers.subject].table):
        raise GraphmillError(f"{drafts[answers.subject].table.file} has no rows below its header.")
    drafts = {name: draft for name, draft in drafts.items() if len(draft.table)}
    for draft in drafts.values():
        _find_key(draft, answers)
    _find_links(drafts, answers)
    joined = _joined(drafts, answers.subject)
    drafts = {name: draft for name, draft in drafts.items() if name in joined}
    dates = {name: _find_time(draft, answers) for name, draft in drafts.items()}
    # Each round takes the times one link further.
    for _ in drafts:
        before = [(draft.time, draft.times is None) for draft in drafts.values()]
        for draft in drafts.values():
            _inherit_time(draft, drafts, answers)
        if before == [(draft.time, draft.times is None) for draft in drafts.values()]:
            break
    for name, draft in drafts.items():
        _forget_doubtful_key(draft, drafts, answers)
        _find_label(draft, answers)
        _find_features(draft, drafts, dates[name], answers)
    return list(drafts.values()), answers


def _find_key(draft: Draft, answers: Answers) -> None:
    if draft.name in answers.ids:
        draft.key = answers.ids[draft.name]
    elif not draft.file.declared.has_compound_key:
        draft.key = draft.file.declared.key or guess_key(draft.name, draft.table)
    if draft.key:
        draft.table = without_node_totals(draft.table, draft.key, [])


def _find_links(drafts: Mapping[str, Draft], answers: Answers) -> None:
    tables = {name: draft.table for name, draft in drafts.items()}
    keys = {name: draft.key for name, draft in drafts.items() if draft.key}
    for name, draft in drafts.items():
        declared = {key: table for key, table in draft.file.declared.links.items() if table in keys}
        for column in draft.table.named:
            if (name, column) in answers.links:
                target = answers.links[name, column]
            elif (name, column) in (*answers.omitted, *answers.outcomes, answers.labelled):
                target = None
            else:
                target = declared.get(column) or guess_link(name, draft.table[column], tables, keys)
            if target:
                draft.links[column] = target
    for draft in drafts.values():
        # A first column that merely does not repeat may be a date or an amount.
        if draft.key and not (_has_certain_key(draft, drafts, answers) or is_key_name(draft.key)):
            draft.key = None


def _has_certain_key(draft: Draft, drafts: Mapping[str, Draft], answers: Answers) -> bool:
    is_named = any(draft.name in other.links.values() for other in drafts.values())
    return is_named or draft.name in answers.ids or bool(draft.file.declared.key)


def _forget_doubtful_key(draft: Draft, drafts: Mapping[str, Draft], answers: Answers) -> None:
    """A log with one row for each customer so far may get a second, which replaces nothing."""
    is_log = draft.key in draft.links and isinstance(draft.time, str)
    if is_log and not _has_certain_key(draft, drafts, answers):
        draft.key = None


def _joined(drafts: Mapping[str, Draft], subject: str) -> set[str]:
    pairs = [{name, target} for name, draft in drafts.items() for target in draft.links.values()]
    joined = {subject}
    for _ in pairs:
        joined = joined.union(*(pair for pair in pairs if pair & joined))
    if not any(pair & joined for pair in pairs):
        columns = ", ".join(drafts[subject].table.named)
        raise GraphmillError(
            f"No key joins {subject} to any table. Name one, as in --link {subject}.COLUMN=TABLE. "
            f"Its columns: {columns}."
        )
    return joined


def _find_time(draft: Draft, answers: Answers) -> list[str]:
    """Returns the table's other columns of dates."""
    omitted = [column for table, column in answers.omitted if table == draft.name]
    labels = [column for table, column in filter(None, [answers.labelled]) if table == draft.name]
    dates = date_columns(draft.table, [*filter(None, [draft.key]), *draft.links, *omitted, *labels])
    if draft.name in answers.times:
        time = answers.times[draft.name]
    else:
        time = guess_time(draft.name, draft.table, dates, bool(draft.links))
    if time in draft.links:
        draft.time = {"from": time}
    elif time:
        draft.time = time
        draft.times = read_times(draft.table[time])[0]
    return [date for date in dates if date != time]


def _inherit_time(draft: Draft, drafts: Mapping[str, Draft], answers: Answers) -> None:
    """A row is no older than those that it names. Its table follows the link that is latest."""
    inherited = dict(_inherited_times(draft, drafts))
    if isinstance(draft.time, dict) and draft.name in answers.times:
        draft.times = inherited.get(draft.time["from"])
    elif inherited and draft.name not in answers.times and not isinstance(draft.time, str):
        latest = max(inherited, key=lambda column: inherited[column].mean())
        draft.time = {"from": latest}
        draft.times = inherited[latest]


def _inherited_times(draft: Draft, drafts: Mapping[str, Draft]) -> Iterator[tuple[str, np.ndarray]]:
    for column, target in draft.links.items() if not isinstance(draft.time, str) else ():
        parent = drafts.get(target)
        if (
            not (parent and parent.key)
            or parent.times is None
            or _takes_time(parent, draft, drafts)
        ):
            continue
        keys = draft.table[column].cells
        rows = places(keys, parent.table[parent.key].cells)
        if not is_empty_key(keys).any():
            yield column, np.where(rows < 0, parent.times.max(), parent.times[rows])


def _takes_time(draft: Draft, source: Draft, drafts: Mapping[str, Draft]) -> bool:
    while draft is not source and isinstance(draft.time, dict):
        draft = drafts[draft.links[draft.time["from"]]]
    return draft is source


def _find_label(draft: Draft, answers: Answers) -> None:
    if not answers.labelled or answers.labelled[0] != draft.name:
        return
    label = answers.labelled[1]
    given = answers.model_dump(include={"label_kind", "separator", "positive"}, exclude_none=True)
    missing = draft.file.settings.missing
    settings = settings_from(NodeTable, given, path=draft.table.file, label=label, missing=missing)
    found = {} if answers.positive else label_keys(draft.table[label], settings)
    taken = [label, *filter(None, [draft.key]), *draft.links]
    split = draft.table.find(answers.split) if answers.split else split_column(draft.table, taken)
    draft.labelling = {"label": label} | given | found | {"split": split}


def _find_features(
    draft: Draft, drafts: Mapping[str, Draft], dates: list[str], answers: Answers
) -> None:
    stated = {
        column: kind
        for (table, column), kind in answers.stated_kinds.items()
        if table == draft.name
    }
    draft.outcomes = [column for table, column in answers.outcomes if table == draft.name]
    draft.known_after = answers.delays.get(draft.name)
    draft.stated_kinds = stated
    taken = [draft.key, draft.time, draft.labelling.get("label"), draft.labelling.get("split")]
    has_times = any(other.time for other in drafts.values())
    for name in draft.table.named:
        column = draft.table[name]
        if name in taken or name in draft.outcomes:
            continue
        if name in draft.links:
            parent = drafts.get(draft.links[name])
            if parent and not parent.time and len(parent.table) <= FEW_ROWS < len(draft.table):
                draft.kinds[name] = stated[name] = "category"
        elif reason := _why_left_out(draft, name, has_times and name in dates, answers):
            draft.left_out[name] = reason
        elif is_key_name(name) and name not in stated:
            draft.kinds[name] = stated[name] = "category"
        else:
            draft.kinds[name] = stated.get(name) or kind_of(column)


def _why_left_out(draft: Draft, name: str, is_date: bool, answers: Answers) -> str | None:
    column = draft.table[name]
    if (draft.name, name) in answers.omitted:
        return "was named with --leave-out"
    if reason := why_no_feature(column):
        return reason
    if is_date and not is_birth(name):
        if draft.times is None:
            return "is a date in a table that has no time, and may be later than an example"
        if is_later(column, draft.times):
            return "has dates after its row's time, and may have been filled in later"
    if len(column.cells.unique()) == 1:
        return "is the same in every row"
    kind = draft.stated_kinds.get(name) or kind_of(column)
    return "is unique per row" if names_rows(column, kind) else None
