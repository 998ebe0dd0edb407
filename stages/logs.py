"""The package's loggers, whose messages pass through the filters of the current call.

The filters are in a context variable, so concurrent calls neither see each other's messages nor
change the caller's logging configuration.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

# Takes a level and a message. Returns the message to pass on, or None to drop it.
MessageFilter = Callable[[int, str], str | None]

_filters: ContextVar[tuple[MessageFilter, ...]] = ContextVar("log_filters", default=())


class Logger(logging.LoggerAdapter):
    """A logger that applies the current filters, innermost first, to messages of any level."""

    def log(self, level: int, msg: Any, *args: Any, **kwargs: Any) -> None:
        message = str(msg) % args if args else str(msg)
        for message_filter in _filters.get():
            if (passed := message_filter(level, message)) is None:
                return
            message = passed
        self.logger.log(level, message, stacklevel=2, **kwargs)


def get_logger(name: str) -> Logger:
    return Logger(logging.getLogger(name))


@contextmanager
def filtering_log(message_filter: MessageFilter) -> Iterator[None]:
    """Filter the messages that this thread logs, before any handler receives them."""
    token = _filters.set((message_filter, *_filters.get()))
    try:
        yield
    finally:
        _filters.reset(token)


@contextmanager
def recording_warnings() -> Iterator[list[str]]:
    """Yield a list that collects this thread's warnings. They are still logged."""
    warnings: list[str] = []

    def record(level: int, message: str) -> str:
        if level >= logging.WARNING:
            warnings.append(message)
        return message

    with filtering_log(record):
        yield warnings


def warnings_once(reword: Callable[[str], str] = str) -> MessageFilter:
    """Return a filter that rewords warnings, and drops those that it has passed before."""
    seen: set[str] = set()

    def first_only(level: int, message: str) -> str | None:
        if level != logging.WARNING:
            return message
        if message in seen:
            return None
        seen.add(message)
        return reword(message)

    return first_only
