"""Respelling the settings in a message for the interface that the user is calling.

The library names a setting as a study does, in backticks: `decimal`, or `quotes: false`. The
command line shows these as --decimal and --no-quotes, and Python the second as quotes=False.
"""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager

from ..errors import GraphmillError

# A user's own text is in quotes, so backticks within quotes are not the library's.
SETTING = re.compile(r"""(?<!\w)('[^']*'|"[^"]*")|`(?P<key>[\w.]+)(?:: (?P<value>[^`]+))?`""")

# Spells a key with any value, or returns None for a key that the interface does not have.
Speller = Callable[[str, str | None], str | None]


def respell(message: str, spell: Speller) -> str:
    return SETTING.sub(lambda m: (m["key"] and spell(m["key"], m["value"])) or m[0], message)


@contextmanager
def respelling_errors(spell: Speller) -> Iterator[None]:
    try:
        yield
    except GraphmillError as error:
        error.args = (respell(str(error), spell),)
        raise


def as_arguments(names: Collection[str]) -> Speller:
    """Return the speller of a Python function that has these keyword arguments."""

    def spell(key: str, value: str | None) -> str | None:
        if key not in names or value is None:
            return None
        if value.endswith("=FILE"):
            return f"`{key}={{{value.removesuffix('=FILE')!r}: frame}}`"
        return f"`{key}={value.title() if value in ('true', 'false') else repr(value)}`"

    return spell
