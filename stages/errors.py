"""The error whose message is meant for users, and helpers for writing such messages."""

import difflib
import errno
import os
from collections.abc import Iterable

# Errors that say nothing about a file's content, each with its remedy if there is a usual one.
SYSTEM_ERRORS = {
    errno.EMFILE: "Raise the limit with `ulimit -n`.",
    errno.ENOMEM: "The machine's memory or the limit of `ulimit -v` is used up.",
    **dict.fromkeys((errno.ENFILE, errno.EAGAIN, errno.EIO, errno.ESTALE, errno.ETIMEDOUT), ""),
    **dict.fromkeys((errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOSPC, errno.EDQUOT), ""),
}


class GraphmillError(Exception):
    """An error in the input or the set-up. It is shown as its message, without a traceback.

    The message names any setting that resolves it in backticks, as a study spells that setting.
    Each interface respells those in its own way (api/spelling.py).
    """


def unknown(what: str, name: object, choices: Iterable[object]) -> str:
    """Say that `name` is not among `choices`, with the nearest spelling when one is near."""
    known = sorted(map(str, choices))
    near = difflib.get_close_matches(typed := str(name).lower(), known, n=1 + len(known))
    # Among short names, a transposition is a closer match than difflib rates it.
    near.sort(key=lambda candidate: sorted(candidate) != sorted(typed))
    hint = f" Did you mean '{near[0]}'?" if near else ""
    return f"unknown {what} '{name}'.{hint} Choices: {', '.join(known) or 'none'}."


def raise_system_error(error: BaseException, path: object) -> None:
    """Raise an `OSError` if reading `path` failed because of the system, not the file's content.

    It is not a `GraphmillError`, so code that skips damaged files does not skip this one.
    """
    if isinstance(error, OSError) and error.errno in SYSTEM_ERRORS:
        raise OSError(error.errno, os.strerror(error.errno), str(path)) from error


def user_message(error: GraphmillError | OSError | MemoryError) -> str:
    """Return an error's message for a user."""
    if isinstance(error, MemoryError):
        return f"the job ran out of memory. {error}"
    if isinstance(error, GraphmillError) or not error.errno:
        return str(error)
    refused = f"access to {error.filename}" if error.filename else "a request"
    remedy = SYSTEM_ERRORS.get(error.errno, "")
    return f"the system refused {refused}: {os.strerror(error.errno)}. {remedy}".strip()
