"""Guessing the primary and the foreign keys of tables, from their names and their values."""

from collections.abc import Mapping

from ..data.foreign_keys import is_empty_key
from ..errors import GraphmillError
from ..io.ids import places
from ..io.layout import plain
from ..io.table import Column, Table, matching
from ..io.vocabulary import ROLE, called, spaced, words_in

# The last word of the name of a column that holds ids.
KEY_NAME = r"(.* )?(id|key|uuid|guid|code|no|nr|ref)|\w{3,}id"
KEY_WORDS = {"id", "key", "uuid", "guid", "code", "no", "nr", "ref"}
# Words that end in `id`, and are none.
NO_KEY_NAME = r"(.* )?(paid|valid|invalid|void|grid|liquid|solid|fluid|hybrid|rapid|acid|covid|bid)"
JUDGED_VALUES = 5000
# The share of a column's values that must be a table's keys: if its name points there, and if not.
MOST = 0.5
NEARLY_ALL = 0.9


def is_key_name(name: str) -> bool:
    return bool(called(KEY_NAME, [spaced(name)])) and not called(NO_KEY_NAME, [spaced(name)])


def guess_key(name: str, table: Table) -> str | None:
    """A column that is named as the table's id, even if it repeats; or a first that does not."""
    scalars = [column for column in table.named if _is_scalar(table[column])]
    for column in sorted(scalars, key=_says_id, reverse=True):
        if plain(column) == "id" or (is_key_name(column) and _subject(column) == _subject(name)):
            return column
    if not scalars:
        return None
    first = table[scalars[0]]
    is_unique = not first.empty.any() and len(first.cells.unique()) == len(table)
    return first.name if is_unique else None


def guess_link(
    name: str, column: Column, tables: Mapping[str, Table], keys: Mapping[str, str]
) -> str | None:
    """The table whose keys a column of the table `name` holds. If several could be meant, ask."""
    if not _is_scalar(column):
        return None
    is_own_key = keys.get(name) == column.name
    others = {other: key for other, key in keys.items() if not (is_own_key and other == name)}
    sample = column.cells[:: 1 + len(column.cells) // JUDGED_VALUES].unique()
    sample = sample.filter(~is_empty_key(sample))
    if not len(sample):
        return None

    def share(other: str) -> float:
        return float((places(sample, tables[other][others[other]].cells) >= 0).mean())

    subject = _subject(column.name)
    exact = [other for other in others if subject and subject == _subject(other)]
    # Such a name leaves no doubt, so keys that match nothing are a fault to report.
    for other in exact:
        is_plain = _says_id(column.name) or plain(column.name) == plain(others[other])
        if (is_plain and other != name) or share(other) > MOST:
            return other
    if is_own_key:
        return None
    named = [
        other
        for other, key in others.items()
        if is_key_name(column.name)
        if _subject(other) <= subject or (subject and plain(key) == plain(column.name))
    ]
    fitting = [other for other in named if share(other) > MOST]
    is_code = not matching(sample, r"[-+\d.,]+").any() and len(sample) > 2
    if not fitting and (is_code or is_key_name(column.name) or _is_role(column.name)):
        fitting = [other for other in others if share(other) >= NEARLY_ALL]
    if fitting[1:]:
        raise GraphmillError(
            f"{column.title} may hold the ids of {' or '.join(fitting)}. Say which with --link "
            f"{name}.{column.name}={fitting[0]}, or give --link {name}.{column.name}=none."
        )
    return fitting[0] if fitting else None


def _subject(name: str) -> set[str]:
    """What a name is about: customers, customer_id and CustomerID are all `customer`."""
    return {word.removesuffix("ie").removesuffix("y") for word in words_in(name)} - KEY_WORDS


def _says_id(name: str) -> bool:
    return is_key_name(name) and plain(name).endswith("id")


def _is_role(name: str) -> bool:
    """Such as `sender` or `referred_by`, which name another row without saying so."""
    words = words_in(name)
    return bool(words) and len(called(ROLE, words)) == len(words)


def _is_scalar(column: Column) -> bool:
    return not (column.is_nested or column.is_list)
