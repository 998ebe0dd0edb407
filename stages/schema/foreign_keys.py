"""Inferring single-column foreign keys from the names and the values of columns.

Small integers are among the ids of most tables, so a match alone is no evidence. A link needs a
name that points to the table, or values that could not match by chance.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np
import pyarrow as pa

from ..data.keys import denotes_no_row, find_rows, is_null_key, repeated_keys
from ..errors import ask
from ..io.arrays import full_match
from ..io.dates import DATE
from ..io.ids import as_integers, index_of
from ..io.table import Column
from ..io.vocabulary import ROLE, names_matching, normalise_name
from .keys import KEY_WORDS, could_be_key, ends_in_id, entity_of, is_key_name, name_words
from .linked_table import LinkedTable

SAMPLE_ROWS = 5000
# The fraction of a column's values that must be a table's keys, with and without a matching name.
MIN_MATCH_WITH_NAME = 0.5
MIN_MATCH_WITHOUT_NAME = 0.9
# A match is evidence by itself if random integers of that range would match less often than this.
MAX_CHANCE = 1e-6
# Integers up to this bound may number something else, such as the lines of an order.
MAX_ENUMERATION = 30
# Random references form a tree with a probability equal to the fraction of its roots.
MAX_ROOT_FRACTION = 0.2
PREPOSITIONS = {"by", "to", "via", "for", "of", "with"}


class Match(IntEnum):
    """How well a column's values fit a table's keys, if they are among them."""

    ENUMERATION = 1  # only the first few keys
    LOW = 2  # only keys in the lower half
    HIGH = 3
    WHOLE = 4  # keys up to the largest
    SIGNIFICANT = 5  # codes, or integers that avoid the gaps between the keys


@dataclass(frozen=True, eq=False)
class Parent:
    """A table, and its column that a foreign key may refer to."""

    table: LinkedTable
    key: str

    @property
    def column(self) -> Column:
        return self.table.table[self.key]

    @property
    def entity(self) -> set[str]:
        return entity_of(self.table.name)

    @cached_property
    def integers(self) -> np.ndarray | None:
        return _as_int64(self.column.cells)

    def __str__(self) -> str:
        return self.table.name + ("" if self.key == self.table.key else f".{self.key}")


def infer_foreign_key(table: LinkedTable, column: Column, parents: list[Parent]) -> Parent | None:
    """Return what a column refers to, and ask if that is ambiguous."""
    if not could_be_key(column):
        return None
    name = column.name
    values = _sampled_keys(column)
    others = [parent for parent in parents if parent.table is not table]
    owners = [parent for parent in others if _names_ids(name, parent)]
    for parent in (key for other in owners or others for key in _alternate_keys(column, other)):
        is_named = parent.entity <= entity_of(name)
        if _grade(values, parent, MIN_MATCH_WITH_NAME if is_named else MIN_MATCH_WITHOUT_NAME):
            is_copy = _has_other_key(table, name, parent)
            return None if is_copy or repeated_keys(parent.column).any() else parent
    if owners and len(values):
        # Such a name leaves no doubt, so keys that match nothing are an error to report.
        return owners[0]
    if name == table.key or normalise_name(name) == "id":
        named = (parent for parent in others if entity_of(name) == parent.entity)
        return next((p for p in named if _grade(values, p, MIN_MATCH_WITH_NAME)), None)
    candidates = _parents_by_name(name, values, parents if _has_role(name) else others)
    is_clear = not _is_plural(name) or _holds_codes(column)
    if not candidates and entity_of(name) != entity_of(table.name):
        candidates, is_clear = _parents_by_values(table, column, values, parents)
        is_clear = is_clear and not _is_polymorphic(table, name)
    if candidates and not (is_clear and len(candidates) == 1):
        # The first answer is the best guess.
        is_second_key = not _has_role(name) and all(
            _has_other_key(table, name, p) for p in candidates
        )
        is_unlikely = is_second_key or _is_plural(name) or _is_polymorphic(table, name)
        answers = [None, *candidates] if is_unlikely else [*candidates, None]
        remedies = (f"`link: {table.name}.{name}={answer or 'none'}`" for answer in answers)
        ask(
            f"{column.title} may hold the ids of {' or '.join(map(str, candidates))}. Say which "
            f"with {' or '.join(remedies)}."
        )
        return answers[0]
    return next(iter(candidates), None)


def _sampled_keys(column: Column) -> pa.Array:
    values = column.sample(SAMPLE_ROWS).distinct
    return values.filter(~is_null_key(values))


def _names_ids(name: str, parent: Parent) -> bool:
    is_id = ends_in_id(name) or normalise_name(name) == normalise_name(str(parent.table.key))
    return is_id and bool(entity_of(name)) and entity_of(name) == parent.entity


def _has_other_key(table: LinkedTable, name: str, parent: Parent) -> bool:
    """Check whether a column other than `name` is named after the parent's ids."""
    return any(_names_ids(other, parent) for other in table.table.named if other != name)


def _alternate_keys(column: Column, parent: Parent) -> Iterator[Parent]:
    """Yield the columns that a name points to: `customer_no` to `no`, or `email` to `email`."""
    words, entity = set(name_words(column.name)), parent.entity
    for name in (name for name in parent.table.table.named if name != parent.key):
        other = Parent(parent.table, name)
        is_shared = name == column.name and _holds_codes(column)
        is_named = words == entity.union(name_words(name)) != entity
        if is_named or (is_shared and _is_many_to_one(column, other.column)):
            yield other


def _is_many_to_one(column: Column, referenced: Column) -> bool:
    is_unique = could_be_key(referenced) and not repeated_keys(referenced).any()
    return is_unique and bool(repeated_keys(column).any())


def _holds_codes(column: Column) -> bool:
    if column.is_numeric or column.is_temporal:
        return False
    values = _sampled_keys(column)
    return len(values) > 2 and full_match(values, rf"[-+\d.,]+|{DATE}").mean() < 0.5


def _parents_by_name(name: str, values: pa.Array, parents: list[Parent]) -> list[Parent]:
    """List the tables that a name points to and whose keys fit."""
    words = [word for word in name_words(name) if word not in KEY_WORDS]
    is_reference = is_key_name(name) or _has_role(name)
    lengths = {parent: _matching_words(words, parent, is_reference) for parent in parents}
    fits = {
        p: fit for p in parents if lengths[p] and (fit := _grade(values, p, MIN_MATCH_WITH_NAME))
    }
    if not ends_in_id(name):  # `item_no` may number an order's items, and `orders` count orders
        least = Match.LOW if is_reference else Match.HIGH
        fits = {parent: fit for parent, fit in fits.items() if fit >= least}
    longest = max((lengths[parent] for parent in fits), default=0)
    return [parent for parent in fits if lengths[parent] == longest]


def _matching_words(words: list[str], parent: Parent, is_reference: bool) -> float:
    """Count the last words of a name that name a table. An abbreviation counts as half a word.

    The last noun says what a name refers to: `owner_user_id` is a user, but `user_type_id` is not.
    """
    if not is_reference:
        return len(words) * (set(words) == parent.entity)
    for end in range(len(words), 0, -1):
        # A table such as dim_customer is also named by its key, but with less weight.
        for entity, weight in ((parent.entity, 1), (entity_of(parent.key), 0.9)):
            if entity and set(words[:end][-len(entity) :]) == entity:
                return len(entity) * weight
        if not _is_role(noun := words[end - 1]):
            table_name = " ".join(name_words(parent.table.name))
            return 0.5 if len(noun) > 2 and table_name.startswith(noun) else 0
    return 0


def _parents_by_values(
    table: LinkedTable, column: Column, values: pa.Array, parents: list[Parent]
) -> tuple[list[Parent], bool]:
    """List the tables whose keys fit a column that names none, and say whether that is clear."""
    name = column.name
    has_role = _has_role(name)
    if not (has_role or is_key_name(name) or _holds_codes(column)):
        return [], False
    fits = {}
    for parent in parents:
        has_same_name = normalise_name(name) == normalise_name(parent.key)
        min_match = MIN_MATCH_WITH_NAME if has_same_name else MIN_MATCH_WITHOUT_NAME
        if fit := _grade(values, parent, min_match):
            fits[parent] = fit
    own = next((parent for parent in fits if parent.table is table), None)
    if own and column.cells.equals(own.column.cells):
        return [], False
    if significant := [parent for parent, fit in fits.items() if fit == Match.SIGNIFICANT]:
        return significant, True
    if not has_role:
        return [p for p, fit in fits.items() if fit >= Match.HIGH and p is not own], False
    if own and _is_tree(column, own):
        return [own], True
    least = Match.ENUMERATION if is_key_name(name) or _ends_in_preposition(name) else Match.LOW
    candidates = sorted((p for p in fits if fits[p] >= least), key=lambda p: len(p.table.table))
    whole = [parent for parent in candidates if fits[parent] == Match.WHOLE]
    return whole if whole == [own] else candidates, bool(whole)


def _grade(values: pa.Array, parent: Parent, min_match: float) -> Match | None:
    """Grade a column's distinct values against a table's keys, or return None if few match."""
    if not (len(values) and could_be_key(parent.column)):
        return None
    is_match = index_of(values, parent.column.cells) >= 0
    matches = values.filter(is_match)
    n_values = len(values) - denotes_no_row(values.filter(~is_match)).sum()
    rate = len(matches) / max(n_values, 1)
    if rate < min_match:
        return None
    if (numbers := _as_int64(matches)) is None or parent.integers is None:
        return Match.SIGNIFICANT
    low, high = int(numbers.min()), int(numbers.max())
    density = ((parent.integers >= low) & (parent.integers <= high)).sum() / (high - low + 1)
    # This is Hoeffding's bound on the chance of so many matches.
    if rate > max(density, 0.98) and math.exp(-2 * n_values * (rate - density) ** 2) < MAX_CHANCE:
        return Match.SIGNIFICANT
    rank = (parent.integers <= high).mean()
    if rank >= 0.5:
        return Match.WHOLE if rank >= 0.9 else Match.HIGH
    return Match.ENUMERATION if high <= MAX_ENUMERATION else Match.LOW


def _is_tree(column: Column, own: Parent) -> bool:
    """Check that following a table's references to its own rows always ends at one of few roots."""
    rows = np.r_[find_rows(column, own.column.cells)[0], -1]
    if (rows[:-1] < 0).mean() > MAX_ROOT_FRACTION:
        return False
    for _ in range(len(rows).bit_length()):
        rows = rows[rows]
    return bool((rows < 0).all())


def _is_polymorphic(table: LinkedTable, name: str) -> bool:
    """Check for a column such as `owner_type`, which says which table `owner_id` refers to."""
    return any(
        entity_of(other) - entity_of(name) <= {"type", "kind", "class", "table", "model"}
        and len(table.table[other].distinct) > 1
        for other in table.table.named
        if entity_of(other) > entity_of(name) and could_be_key(table.table[other])
    )


def _is_role(word: str) -> bool:
    return len(word) == 1 or word in PREPOSITIONS or bool(names_matching(ROLE, [word]))


def _is_plural(name: str) -> bool:
    """Check for a name such as `friends`, whose numbers are counts rather than ids."""
    return bool(names_matching(r".*[^su]s", [name])) and KEY_WORDS.isdisjoint(name_words(name))


def _ends_in_preposition(name: str) -> bool:
    words = [word for word in name_words(name) if word not in KEY_WORDS]
    return len(words) > 1 and words[-1] in PREPOSITIONS


def _has_role(name: str) -> bool:
    """Check for a name such as `sender`, `parent_post_id` or `reportsTo`."""
    if _is_plural(name):
        return False
    roles = [len(word) > 1 and _is_role(word) for word in entity_of(name)]
    return _ends_in_preposition(name) or (any(roles) and (all(roles) or is_key_name(name)))


def _as_int64(keys: pa.Array) -> np.ndarray | None:
    try:
        return np.asarray(as_integers(keys).cast(pa.int64()))
    except pa.ArrowInvalid:
        return None
