"""Inferring primary and foreign keys from the names and values of columns."""

from collections.abc import Iterable, Mapping

import pyarrow as pa

from ..data.keys import is_null_key
from ..errors import GraphmillError
from ..io.edge_tables import endpoints_by_name
from ..io.ids import NO_IDS, index_of, match_rate
from ..io.table import UNNAMED, Column, Table, full_match
from ..io.vocabulary import (
    ID,
    ROLE,
    ROW_COUNTER,
    is_typical_column_name,
    names_matching,
    normalise_name,
    word_stems,
)
from ..settings.tables import EdgeTable
from .timestamps import is_named

KEY_NAME = r"(.* )?(id|key|uuid|guid|code|no|nr|ref)|\w{3,}id"
KEY_WORDS = {"id", "key", "uuid", "guid", "code", "no", "nr", "ref"}
ORDINARY_WORDS_IN_ID = (
    r"(.* )?(paid|valid|invalid|void|grid|liquid|solid|fluid|hybrid|rapid|acid|covid|bid)"
)
SAMPLE_ROWS = 5000
# The fraction of a column's values that must be a table's keys, with and without a matching name.
MIN_MATCH_WITH_NAME = 0.5
MIN_MATCH_WITHOUT_NAME = 0.9
# A row counter is chosen as the id only if it contains this fraction of the edges' endpoints.
MIN_MATCH_RATE = 0.5
# A column with less than this fraction of a rival's distinct values is not the id column.
MIN_DISTINCT_FRACTION = 0.9


def is_key_name(name: str) -> bool:
    return is_named(KEY_NAME, name) and not is_named(ORDINARY_WORDS_IN_ID, name)


def infer_primary_key(name: str, table: Table) -> str | None:
    """Return a column named as the table's id, even if it repeats, or a unique first column."""
    scalars = [column for column in table.named if table[column].is_scalar]
    for column in sorted(scalars, key=_ends_in_id, reverse=True):
        names_table = is_key_name(column) and _entity(column) == _entity(name)
        if names_table or normalise_name(column) == "id":
            return column
    if not scalars:
        return None
    first = table[scalars[0]]
    return first.name if len(first.distinct) == len(table) and not first.empty.any() else None


def infer_foreign_key(
    name: str, column: Column, tables: Mapping[str, Table], primary_keys: Mapping[str, str]
) -> str | None:
    """Return the table that a column of the table `name` refers to, or ask if that is ambiguous."""
    if not column.is_scalar:
        return None
    is_primary = primary_keys.get(name) == column.name
    parents = {t: key for t, key in primary_keys.items() if not (is_primary and t == name)}
    sample = column.sample(SAMPLE_ROWS).distinct
    sample = sample.filter(~is_null_key(sample))
    if not len(sample):
        return None

    def parent_match_rate(parent: str) -> float:
        return float((index_of(sample, tables[parent][parents[parent]].cells) >= 0).mean())

    entity = _entity(column.name)
    for parent in (parent for parent in parents if entity and entity == _entity(parent)):
        # Such a name leaves no doubt, so keys that match nothing are an error to report.
        has_same_name = normalise_name(column.name) == normalise_name(parents[parent])
        is_certain = has_same_name or _ends_in_id(column.name)
        if (is_certain and parent != name) or parent_match_rate(parent) > MIN_MATCH_WITH_NAME:
            return parent
    if is_primary:
        return None
    candidates = [
        parent
        for parent, key in parents.items()
        if is_key_name(column.name)
        if _entity(parent) <= entity
        or (entity and normalise_name(key) == normalise_name(column.name))
        if parent_match_rate(parent) > MIN_MATCH_WITH_NAME
    ]
    is_code = not full_match(sample, r"[-+\d.,]+").any() and len(sample) > 2
    if not candidates and (is_code or is_key_name(column.name) or _names_a_role(column.name)):
        candidates = [
            parent for parent in parents if parent_match_rate(parent) >= MIN_MATCH_WITHOUT_NAME
        ]
    if candidates[1:]:
        raise GraphmillError(
            f"{column.title} may hold the ids of {' or '.join(candidates)}. Say which with "
            f"`link: {name}.{column.name}={candidates[0]}`, or "
            f"`link: {name}.{column.name}=none`."
        )
    return next(iter(candidates), None)


def _entity(name: str) -> set[str]:
    """Reduce a name to its entity: customers, customer_id and CustomerID all give `customer`."""
    return {word.removesuffix("ie").removesuffix("y") for word in word_stems(name)} - KEY_WORDS


def _ends_in_id(name: str) -> bool:
    return is_key_name(name) and normalise_name(name).endswith("id")


def _names_a_role(name: str) -> bool:
    """Check for a name such as `sender` or `referred_by`, which implies a foreign key."""
    words = word_stems(name)
    return bool(words) and len(names_matching(ROLE, words)) == len(words)


def id_candidates(
    table: Table, reserved: Iterable[str | None], may_repeat: bool = False
) -> list[Column]:
    """List the possible id columns. Some repeats are allowed, so that they are reported as such."""
    excluded = {"", *reserved}
    columns = (table[name] for name in table.names if name not in excluded)
    return [c for c in columns if c.is_scalar and (may_repeat or 2 * len(c.distinct) >= len(table))]


def possible_ids(candidates: list[Column]) -> pa.Array:
    return pa.concat_arrays([NO_IDS, *(column.distinct for column in candidates)])


def choose_id(nodes: Table, candidates: list[Column], edges: Table, settings: EdgeTable) -> str:
    """Choose the column that contains most of the edges' endpoints, or ask if that is ambiguous."""
    explicit = [name for name in (settings.source, settings.target) if name]
    names = explicit or endpoints_by_name(edges, edges.named, NO_IDS) or dict.fromkeys(edges.named)
    match_rates = {}
    for column in candidates:
        best_two = sorted(match_rate(edges[name], column.distinct) for name in names)[-2:]
        match_rates[column.name] = sum(best_two) / 2
    others = [column for column in candidates if not _is_row_counter(column)]
    tied = (
        _best_matching(candidates, match_rates)
        or [nodes[name] for name in names_matching(ID, nodes.names)]
        or (others if len(others) == 1 else [])
    )
    if choice := _break_tie(tied):
        return choice
    choices = [column.name for column in tied] or list(filter(None, nodes.names))
    raise GraphmillError(
        f"{nodes.file}: cannot identify the id column that {edges.file} refers to. Name it with "
        f"`id`. It may be one of: {', '.join(choices)}."
    )


def _best_matching(candidates: list[Column], rates: dict[str, float]) -> list[Column]:
    # A row counter matches any edges between small integers, so it never displaces another column.
    others = [column for column in candidates if not _is_row_counter(column)]
    counters = [c for c in candidates if _is_row_counter(c) and rates[c.name] > MIN_MATCH_RATE]
    best = max((rates[column.name] for column in others), default=0)
    if not best or (counters and best <= MIN_MATCH_RATE):
        return counters
    return [column for column in (*counters, *others) if rates[column.name] >= best]


def _is_row_counter(column: Column) -> bool:
    return bool(names_matching(ROW_COUNTER, [column.name])) and bool(column.matches(r"\d+").all())


def _break_tie(tied: list[Column]) -> str | None:
    """Choose among columns that match equally well, if they are identical or their names decide."""
    most = max((len(column.distinct) for column in tied), default=0)
    tied = [column for column in tied if len(column.distinct) >= MIN_DISTINCT_FRACTION * most]
    others = [column.name for column in tied if not _is_row_counter(column)]
    if tied and all(column.cells.equals(tied[0].cells) for column in tied):
        return (names_matching(ID, others) or others or [tied[0].name])[0]
    if len(others) != 1:
        return None
    # A data frame has an index even if its author never meant one.
    is_beside_index = len(tied) == 2 and tied[0].name == UNNAMED and tied[0].is_numeric
    if names_matching(ID, others) or (is_beside_index and is_typical_column_name(others[0])):
        return others[0]
    return None
