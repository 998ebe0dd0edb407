"""The label columns and the split column of a table of nodes or of graphs."""

import logging
import re
import unicodedata
from collections import Counter, defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import compute

from ..errors import GraphmillError
from ..graph.record import Nodes, Role
from ..io.ids import as_integers, places
from ..io.limits import MAX_CLASSES
from ..io.lists import items_of
from ..io.numbers import booleans, numbers, spells_numbers
from ..io.table import TEXT, Column, Table, flags, quoted, text
from ..settings.tables import COLUMN_SPLIT, LabelledTable

ROLE_NAMES = {
    Role.TRAIN: "train|training",
    Role.VALIDATION: "validation|valid|val|dev",
    Role.TEST: "test|testing",
}
ANY_ROLE = "|".join(["", *ROLE_NAMES.values()])
FEW_CLASSES = 20
VALIDATE_ONE_IN = 5
# The classes of a label that says whether something holds.
BINARY = ["0", "1"]
# How R, SQL, pandas and spreadsheets write a gap. In other letter cases they may be words: Na, Nan.
GAPS = (
    *("NA", "N/A", "n/a", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "(null)", "\\N"),
    *("#N/A", "#NV", "#NULL!", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?"),
)
# Labels as short as this may differ by their letter case alone, as Co and CO do.
SYMBOL_LENGTH = 2

log = logging.getLogger(__name__)


class Labels(NamedTuple):
    """As the `labels` and `classes` of `Nodes`."""

    values: np.ndarray
    classes: list[str] | None


def label_columns(settings: LabelledTable) -> list[str]:
    return [settings.label] if isinstance(settings.label, str) else settings.label or []


def labelled_rows(table: Table, settings: LabelledTable) -> Nodes:
    """The rows with their labels and their split, but no features yet."""
    labels, classes = read_labels(table, settings)
    no_features = np.empty((len(table), 0), np.float32)
    ids = table[settings.id].cells
    nodes = Nodes(ids, no_features, labels, classes, logarithm=settings.logarithm)
    if not settings.split:
        return nodes
    return replace(nodes, splits={COLUMN_SPLIT: read_roles(table[settings.split], nodes.labelled)})


def read_labels(table: Table, settings: LabelledTable) -> Labels:
    written = [table[name] for name in label_columns(settings)]
    if not written:
        return Labels(np.full(len(table), -1, np.int32), [])
    columns = [without_gaps(column, settings.missing) for column in written]
    kind = settings.labels_are()
    if kind == "classification" and settings.missing is None:
        _mention_gaps(written[0])
    if settings.positive:
        return _binary(columns[0], settings.positive)
    if kind == "classification" and not settings.label_kind and looks_measured(columns[0]):
        raise GraphmillError(
            f"{columns[0].title} holds many different numbers. Set `label_kind` to regression to "
            "predict them as numbers, or to classification if they stand for classes."
        )
    if all(column.empty.all() for column in columns):
        raise GraphmillError(f"{columns[0].title} is empty, so there is nothing to learn from.")
    if kind == "regression":
        return _values(columns[0], settings.logarithm)
    if settings.separator:
        return _listed(columns[0], settings.separator)
    return _marked(columns) if kind == "multilabel" else _classes(columns[0])


def without_gaps(column: Column, missing: list[str] | None) -> Column:
    """The column, with an empty cell for each label that means unknown."""
    gaps = _gaps(column, missing)
    if not gaps.any():
        return column
    return column.with_cells(compute.if_else(gaps, None, column.values))


def positive_labels(column: Column, positive: list[str]) -> np.ndarray:
    """(n,) bool: the cells that are among those labels."""
    return places(column.cells, pa.array(positive, TEXT)) >= 0


def count_gaps(column: Column, missing: list[str] | None) -> dict[str, int]:
    """How often each spelling of an unknown label occurs, other than the empty one."""
    return Counter(column.cells.filter(_gaps(column, missing) & ~column.empty).to_pylist())


def looks_measured(column: Column) -> bool:
    """Whether the cells are numbers, and too varied to be the codes of classes."""
    known = column.cells.filter(~column.empty)
    distinct = len(as_integers(known.unique()).unique())
    return distinct > max(FEW_CLASSES, len(known) ** 0.5) and spells_numbers(column)


def holds_lists(column: Column) -> bool:
    """Whether the file holds lists, or every cell is like ['a', 'b']. [0, 5] may be a range."""
    listed = column.matches(r"""\[\s*(?:['"].*['"]\s*)?\]""")
    return column.is_list or bool(listed.any() and (listed | column.empty).all())


def _gaps(column: Column, missing: list[str] | None) -> np.ndarray:
    spellings = as_integers(pa.array(GAPS if missing is None else missing, TEXT))
    return flags(compute.is_in(as_integers(column.cells), spellings))


def _mention_gaps(column: Column) -> None:
    if counts := count_gaps(column, None):
        log.warning(
            "%s: %s count as unknown. If one of them is a class, list only the others under "
            "`missing` (--missing).",
            column.title,
            ", ".join(f"{quoted(gap)} ({count:,})" for gap, count in counts.items()),
        )


def _number(column: Column, cells: pa.Array) -> tuple[np.ndarray, list[str]]:
    """Each cell's position among the distinct labels, or −1 if it is empty; and those labels."""
    column.forbid(column.matches(r"(?s).*[\r\n].*"), "runs over several lines. Close its quote.")
    counts = cells.filter(compute.not_equal(cells, text(""))).value_counts()
    written = dict(zip(*(part.to_pylist() for part in counts.flatten()), strict=True))
    groups = defaultdict(list)
    for spelling in sorted(written, key=lambda name: (len(name), -written[name], name)):
        groups[_identity(spelling)].append(spelling)
    if not 2 <= len(groups) <= MAX_CLASSES:
        raise GraphmillError(
            f"{column.title} holds {len(groups):,} different label{'' if len(groups) == 1 else 's'}"
            f", and there must be from 2 to {MAX_CLASSES:,}. If they are numbers to predict, set "
            "`label_kind` (--label-kind) to regression. If not, check the column."
        )
    classes = sorted(groups.values(), key=lambda spellings: _sort_key(spellings[0]))
    _mention_lookalikes(column, classes)
    spellings = pa.array([spelling for group in classes for spelling in group], TEXT)
    class_of = pa.array([number for number, group in enumerate(classes) for _ in group], pa.int32())
    numbered = class_of.take(compute.index_in(cells, spellings)).fill_null(-1)
    return np.array(numbered), [group[0] for group in classes]


def _identity(label: str) -> str:
    """What the spellings of one label share: 1 and 1.0, or Yes and yes."""
    label = re.sub(r"^(-?\d+)(\.0+|,00?)$", r"\1", unicodedata.normalize("NFKC", label))
    is_word = len(label) > SYMBOL_LENGTH or label.lower() in ("no", "ok")
    return label.casefold().removesuffix(".") if is_word else label


def _sort_key(label: str) -> tuple[float, str]:
    """Whole numbers come first, in their order."""
    return len(label) if label.isdecimal() else np.inf, label


def _mention_lookalikes(column: Column, classes: list[list[str]]) -> None:
    merged = [group for group in classes if group[1:] and not re.match(r"-?\d", group[0])]
    if merged:
        examples = "; ".join(", ".join(map(quoted, group)) for group in merged[:3])
        log.warning(
            "%s: spellings of the same word count as one label: %s.", column.title, examples
        )
    names = [group[0] for group in classes]
    looks = [name.casefold().removesuffix(".") for name in names]
    counts = Counter(looks)
    if alike := [quoted(name) for name, look in zip(names, looks, strict=True) if counts[look] > 1]:
        log.warning(
            "%s: %s look alike, and count as different labels.", column.title, ", ".join(alike[:6])
        )


def _classes(column: Column) -> Labels:
    return Labels(*_number(column, column.cells))


def _binary(column: Column, positive: list[str]) -> Labels:
    values = np.where(column.empty, -1, positive_labels(column, positive)).astype(np.int32)
    if not {0, 1} <= set(np.unique(values)):
        found = ", ".join(map(quoted, column.cells.unique()[:FEW_CLASSES].to_pylist()))
        raise GraphmillError(
            f"{column.title}: `positive` (--positive) must list some of the labels, and not all. "
            f"The column has: {found}."
        )
    return Labels(values, BINARY)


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
    if holds_lists(column):
        rows, items = items_of(column)
        mentions = items.cells
    else:
        lists = compute.split_pattern(column.cells, separator)
        rows = compute.list_parent_indices(lists).to_numpy()
        mentions = compute.utf8_trim_whitespace(compute.list_flatten(lists))
    classes, names = _number(column, mentions)
    values = np.zeros((len(column.values), len(names)), np.int8)
    values[rows[classes >= 0], classes[classes >= 0]] = 1
    values[flags(column.values.is_null()) if column.is_list else column.empty] = -1
    return Labels(values, names)


def _marked(columns: list[Column]) -> Labels:
    unknown = np.all([column.empty for column in columns], axis=0)
    remedy = "Fill it in, or empty all of the row's labels."
    marks = [booleans(column, remedy) for column in columns]
    for column, values in zip(columns, marks, strict=True):
        column.forbid(np.isnan(values) & ~unknown, f"is not 1 or 0. {remedy}")
    labels = np.nan_to_num(np.column_stack(marks), nan=-1).astype(np.int8)
    return Labels(labels, [column.name for column in columns])


def named_roles(column: Column, labelled: np.ndarray) -> np.ndarray:
    """(n,) int8: the `Role` that the column gives each labelled row."""
    column = without_gaps(column, None)
    column.forbid(~column.matches(ANY_ROLE), "is not train, validation, test or empty. Correct it.")
    roles = np.select([column.matches(names) for names in ROLE_NAMES.values()], list(ROLE_NAMES))
    if unlabelled := np.count_nonzero(roles[~labelled]):
        log.warning(
            "%s: %d of its rows have no label, and are in no split.", column.title, unlabelled
        )
    roles[~labelled] = Role.NONE
    return roles.astype(np.int8)


def read_roles(column: Column, labelled: np.ndarray) -> np.ndarray:
    """(1, n) int8 of `Role`. If the column names no validation rows, some training rows are."""
    roles = named_roles(column, labelled)
    training = np.flatnonzero(roles == Role.TRAIN)
    if len(training) < 1 + (Role.VALIDATION not in roles):
        raise GraphmillError(f"{column.title} marks too few labelled rows as train. Mark more.")
    if Role.VALIDATION not in roles:
        log.warning(
            "%s names no validation rows, so one in %d training rows validates.",
            column.title,
            VALIDATE_ONE_IN,
        )
        roles[np.random.default_rng(0).permutation(training)[::VALIDATE_ONE_IN]] = Role.VALIDATION
    return roles[None]
