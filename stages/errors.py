"""The error that users are meant to read."""

import difflib
from collections.abc import Iterable


class GraphmillError(Exception):
    """A fault in the input or the set-up. It is shown as its message, without a traceback."""


def unknown(what: str, name: object, choices: Iterable[object]) -> str:
    """Say that `name` is not among `choices`, with the nearest spelling when one is near."""
    known = sorted(map(str, choices))
    nearest = difflib.get_close_matches(str(name).lower(), known, n=1)
    hint = f" Did you mean '{nearest[0]}'?" if nearest else ""
    return f"unknown {what} '{name}'.{hint} Choices: {', '.join(known) or 'none'}."
