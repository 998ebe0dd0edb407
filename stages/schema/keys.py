"""Inferring the primary and foreign keys of linked tables from their names and values."""

from collections.abc import Mapping

from ..data.keys import is_null_key
from ..errors import GraphmillError
from ..io.ids import index_of
from ..io.layout import normalise_name
from ..io.table import Column, Table, full_match
from ..io.vocabulary import ROLE, names_matching, split_camel_case, word_stems

KEY_NAME = r"(.* )?(id|key|uuid|guid|code|no|nr|ref)|\w{3,}id"
KEY_WORDS = {"id", "key", "uuid", "guid", "code", "no", "nr", "ref"}
ORDINARY_WORDS_IN_ID = (
    r"(.* )?(paid|valid|invalid|void|grid|liquid|solid|fluid|hybrid|rapid|acid|covid|bid)"
)
SAMPLE_ROWS = 5000
# The fraction of a column's values that must be a table's keys, with and without a matching name.
MIN_MATCH_WITH_NAME = 0.5
MIN_MATCH_WITHOUT_NAME = 0.9


def is_key_name(name: str) -> bool:
    names = [split_camel_case(name)]
    return bool(names_matching(KEY_NAME, names)) and not names_matching(ORDINARY_WORDS_IN_ID, names)


def infer_primary_key(name: str, table: Table) -> str | None:
    """Return a column named as the table's id, even if it repeats, or a unique first column."""
    scalars = [column for column in table.named if table[column].is_scalar]
    for column in sorted(scalars, key=_ends_in_id, reverse=True):
        if normalise_name(column) == "id" or (
            is_key_name(column) and _entity(column) == _entity(name)
        ):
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

    def match_rate(parent: str) -> float:
        return float((index_of(sample, tables[parent][parents[parent]].cells) >= 0).mean())

    entity = _entity(column.name)
    for parent in (parent for parent in parents if entity and entity == _entity(parent)):
        # Such a name leaves no doubt, so keys that match nothing are an error to report.
        is_certain = _ends_in_id(column.name) or normalise_name(column.name) == normalise_name(
            parents[parent]
        )
        if (is_certain and parent != name) or match_rate(parent) > MIN_MATCH_WITH_NAME:
            return parent
    if is_primary:
        return None
    candidates = [
        parent
        for parent, key in parents.items()
        if is_key_name(column.name)
        if _entity(parent) <= entity
        or (entity and normalise_name(key) == normalise_name(column.name))
        if match_rate(parent) > MIN_MATCH_WITH_NAME
    ]
    is_code = not full_match(sample, r"[-+\d.,]+").any() and len(sample) > 2
    if not candidates and (is_code or is_key_name(column.name) or _names_a_role(column.name)):
        candidates = [parent for parent in parents if match_rate(parent) >= MIN_MATCH_WITHOUT_NAME]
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
