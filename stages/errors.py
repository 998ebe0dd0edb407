"""The error that users are meant to read."""

import difflib
from collections.abc import Iterable


class GraphmillError(Exception):
    """A fault in the input or the set-up. It is shown as its message, without a traceback."""


def unknown(what: str, name: object, choices: Iterable[object]) -> str:
    """Say that `name` is not among `choices`, with the nearest spelling when one is near."""
    known = sorted(map(str, choices))
    near = difflib.get_close_matches(typed := str(name).lower(), known)
    # Among short names, two swapped letters are nearer than difflib thinks.
    near.sort(key=lambda candidate: sorted(candidate) != sorted(typed))
    hint = f" Did you mean '{near[0]}'?" if near else ""
    return f"unknown {what} '{name}'.{hint} Choices: {', '.join(known) or 'none'}."
