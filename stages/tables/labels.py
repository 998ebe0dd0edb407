"""The label columns and the split column of a table of nodes or of graphs."""

import logging
import unicodedata
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import compute

from graphmill.errors import GraphmillError
from graphmill.graph.limits import MAX_CLASSES
from graphmill.graph.record import Nodes, Role
from graphmill.settings.tables import COLUMN_SPLIT, LabelledTable
from graphmill.tables.numbers import booleans, numbers, spells_numbers
from graphmill.tables.table import TEXT, Column, Table, flags, quoted, text

ROLE_NAMES = {
    Role.TRAIN: "train|training",
    Role.VALIDATION: "validation|valid|val|dev",
    Role.TEST: "test|testing",
}
ANY_ROLE = "|".join(["", *ROLE_NAMES.values()])
FEW_CLASSES = 20
VALIDATE_ONE_IN = 5

log = logging.getLogger(__name__)


class Labels(NamedTuple):
    """As the `labels` and `classes` of `Nodes`."""

    values: np.ndarray
    classes: list[str] | None


def label_columns(settings: LabelledTable) -> list[str]:
    return [settings.label] if isinstance(settings.label, str) else settings.label or []


def labelled_rows(table: Table, settings: LabelledTable) -> Nodes:
    """The rows with their labels and their split, but no features yet."""
    ids, labels = table[settings.id], [table[name] for name in label_columns(settings)[:1]]
    if settings.header and labels and not ids.name.isdecimal():
        repeats = ids.holds(ids.name) & labels[0].holds(labels[0].name)
        ids.forbid(repeats, "begins a second header. Remove that row.")
    none = np.empty((len(table), 0), np.float32)
    nodes = Nodes(ids.cells, none, *read_labels(table, settings), logarithm=settings.logarithm)
    if settings.split:
        return replace(
            nodes, splits={COLUMN_SPLIT: read_roles(table[settings.split], nodes.labelled)}
        )
    return nodes


def read_labels(table: Table, settings: LabelledTable) -> Labels:
    if not (columns := [table[name] for name in label_columns(settings)]):
        return Labels(np.full(len(table), -1, np.int32), [])
    if (
        not settings.label_kind
        and settings.labels_are() == "classification"
        and looks_measured(columns[0])
    ):
        raise GraphmillError(
            f"{columns[0].title} holds many different numbers. Set `label_kind` to regression to "
            "predict them as numbers, or to classification if they stand for classes."
        )
    if all(column.empty.all() for column in columns):
        raise GraphmillError(f"{columns[0].title} is empty, so there is nothing to learn from.")
    if settings.labels_are() == "regression":
        return _values(columns[0], settings.logarithm)
    if settings.separator:
        return _listed(columns[0], settings.separator)
    return _marked(columns) if settings.labels_are() == "multilabel" else _classes(columns[0])


def looks_measured(column: Column) -> bool:
    """Whether the cells are numbers, and too varied to be the codes of classes."""
    known = column.cells.filter(~column.empty)
    distinct = len(known.unique())
    return distinct > max(FEW_CLASSES, len(known) ** 0.5) and spells_numbers(column)


def _names(column: Column, cells: pa.Array) -> list[str]:
    """The distinct labels among the cells."""
    distinct = cells.filter(compute.not_equal(cells, text(""))).unique()
    if not 2 <= len(distinct) <= MAX_CLASSES:
        raise GraphmillError(
            f"{column.title} holds {len(distinct):,} different label{'s' * (len(distinct) != 1)}, "
            f"and there must be from 2 to {MAX_CLASSES:,}. If they are numbers to predict, set "
            "`label_kind` (--label-kind) to regression. If not, check the column."
        )
    column.forbid(column.matches(r"(?s).*[\r\n].*"), "runs over several lines. Close its quote.")
    names = sorted(distinct.to_pylist(), key=lambda n: (len(n) if n.isdecimal() else np.inf, n))
    spellings = Counter(map(_look, names))
    if alike := [quoted(name) for name in names if spellings[_look(name)] > 1]:
        log.warning(
            "%s: %s differ only in letter case, Unicode form or a full stop, and count as "
            "different labels.",
            *(column.title, ", ".join(alike[:6])),
        )
    return names


def _look(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().removesuffix(".")


def _classes(column: Column) -> Labels:
    names = _names(column, column.cells)
    places = compute.index_in(column.cells, pa.array(names, TEXT))
    return Labels(places.fill_null(-1).to_numpy().astype(np.int32), names)


def _values(column: Column, logarithm: bool) -> Labels:
    remedy = "Correct it, or empty it if the label is unknown."
    values = numbers(column, remedy)
    if np.isnan(values).all():
        raise GraphmillError(f"{column.title} holds no number, so there is nothing to learn from.")
    if logarithm:
        column.forbid(values <= 0, "has no logarithm. Correct it, or set `logarithm: false`.")
    return Labels(np.log(values) if logarithm else values, None)


def _listed(column: Column, separator: str) -> Labels:
    """A cell that holds the separator alone has no label that applies; an empty one is unknown."""
    lists = compute.split_pattern(column.cells, separator)
    mentions = compute.utf8_trim_whitespace(compute.list_flatten(lists))
    names = _names(column, mentions)
    places = compute.index_in(mentions, pa.array(names, TEXT))
    rows = compute.list_parent_indices(lists).to_numpy()[flags(places.is_valid())]
    values = np.zeros((len(lists), len(names)), np.int8)
    values[rows, places.drop_null().to_numpy()] = 1
    values[column.empty] = -1
    return Labels(values, names)


def _marked(columns: list[Column]) -> Labels:
    unknown = np.all([column.empty for column in columns], axis=0)
    remedy = "Fill it in, or empty all of the row's labels."
    marks = [booleans(column, remedy) for column in columns]
    for column, own in zip(columns, marks, strict=True):
        column.forbid(np.isnan(own) & ~unknown, f"is not 1 or 0. {remedy}")
    values = np.nan_to_num(np.column_stack(marks), nan=-1).astype(np.int8)
    return Labels(values, [column.name for column in columns])


def read_roles(column: Column, labelled: np.ndarray) -> np.ndarray:
    """(1, n) int8 of `Role`."""
    column.forbid(~column.matches(ANY_ROLE), "is not train, validation, test or empty. Correct it.")
    roles = np.select([column.matches(names) for names in ROLE_NAMES.values()], list(ROLE_NAMES))
    if unlabelled := np.count_nonzero(roles[~labelled]):
        log.warning(
            "%s: %d of its rows have no label, and are in no split.", column.title, unlabelled
        )
    roles[~labelled] = Role.NONE
    training = np.flatnonzero(roles == Role.TRAIN)
    if len(training) < 1 + (Role.VALIDATION not in roles):
        raise GraphmillError(f"{column.title} marks too few labelled rows as train. Mark more.")
    if Role.VALIDATION not in roles:
        log.warning(
            "%s names no validation rows, so one in %d training rows validates.",
            *(column.title, VALIDATE_ONE_IN),
        )
        roles[np.random.default_rng(0).permutation(training)[::VALIDATE_ONE_IN]] = Role.VALIDATION
    return roles[None].astype(np.int8)
