"""Inferring primary keys from the names and values of columns."""

import re
from collections.abc import Iterable
from functools import lru_cache

import pyarrow as pa

from ..errors import GraphmillError
from ..io.date_columns import is_named
from ..io.edge_tables import endpoints_by_name
from ..io.ids import NO_IDS, match_rate
from ..io.numbers import holds_fractions
from ..io.table import UNNAMED, Column, Table
from ..io.vocabulary import (
    ID,
    ROW_COUNTER,
    is_typical_column_name,
    names_matching,
    normalise_name,
    split_camel_case,
    word_stems,
)
from ..settings.tables import EdgeTable

KEY_WORDS = {"id", "key", "uuid", "guid", "code", "no", "nr", "ref"}
KEY_NAME = rf"(.* )?({'|'.join(KEY_WORDS)})|\w{{3,}}id"
ORDINARY_WORDS_IN_ID = (
    r"(.* )?(paid|valid|invalid|void|grid|liquid|solid|fluid|hybrid|rapid|acid|covid|bid)"
)
# A row counter is chosen as the id only if it contains this fraction of the edges' endpoints.
MIN_MATCH_RATE = 0.5
# A column with less than this fraction of a rival's distinct values is not the id column.
MIN_DISTINCT_FRACTION = 0.9
LEADING_COLUMNS = 3


def is_key_name(name: str) -> bool:
    return is_named(KEY_NAME, name) and not is_named(ORDINARY_WORDS_IN_ID, name)


def infer_primary_key(name: str, table: Table) -> str | None:
    """Return a column named as the table's id, even if it repeats, or a unique first column."""
    scalars = [column for column in table.named if table[column].is_scalar]
    for column in sorted(scalars, key=ends_in_id, reverse=True):
        names_table = is_key_name(column) and entity_of(column) == entity_of(name)
        if names_table or normalise_name(column) == "id":
            return column
    if not (scalars and could_be_key(first := table[scalars[0]])):
        return None
    return first.name if len(first.distinct) == len(table) and not first.empty.any() else None


def could_be_key(column: Column) -> bool:
    """Rule out lists and measurements. A leading column of decimals may hold ids, as arXiv's do."""
    index = column.table.content.schema.get_field_index(column.name)
    may_be_decimal = index < LEADING_COLUMNS or is_key_name(column.name)
    return column.is_scalar and (may_be_decimal or not holds_fractions(column))


@lru_cache(maxsize=2**16)
def name_words(name: str) -> tuple[str, ...]:
    """Return a name's word stems in order, in which the singular and the plural are the same."""
    words = re.findall(r"[^\W\d_]+", normalise_name(split_camel_case(name)))
    stems = (stem for word in words for stem in word_stems(word))
    return tuple(
        re.sub(r"(?<=..)(ie|y|(?<=s|x|h)e)$", "", stem) if stem not in KEY_WORDS else stem
        for stem in stems
    )


def entity_of(name: str) -> set[str]:
    """Reduce a name to its entity: customers, customer_id and CustomerID all give `customer`."""
    return set(name_words(name)) - KEY_WORDS


def ends_in_id(name: str) -> bool:
    return is_key_name(name) and normalise_name(name).endswith("id")


def id_candidates(
    table: Table, reserved: Iterable[str | None], may_repeat: bool = False
) -> list[Column]:
    """List the possible id columns. Some repeats are allowed, so that they are reported as such."""
    excluded = {"", *reserved}
    columns = (table[name] for name in table.names if name not in excluded)
    return [
        c for c in columns if could_be_key(c) and (may_repeat or 2 * len(c.distinct) >= len(table))
    ]


def possible_ids(candidates: list[Column]) -> pa.Array:
    return pa.concat_arrays([NO_IDS, *(column.distinct for column in candidates)])


def choose_id(nodes: Table, candidates: list[Column], edges: Table, settings: EdgeTable) -> str:
    """Choose the column that contains most of the edges' endpoints, or ask if that is ambiguous."""
    explicit = [name for name in (settings.source, settings.target) if name]
    names = explicit or endpoints_by_name(edges, edges.named, NO_IDS) or dict.fromkeys(edges.named)
    names = [name for name in names if could_be_key(edges[name])]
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
