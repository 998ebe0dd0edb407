"""Filtering the log of the whole package. A logger's own filters skip its children's records."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# Returns the record to pass on, or None to drop it.
RecordFilter = Callable[[logging.LogRecord], logging.LogRecord | None]


@contextmanager
def filtering_log(record_filter: RecordFilter) -> Iterator[logging.Logger]:
    """Pass each record through a filter before the caller's handlers. Yield the logger."""
    logger = logging.getLogger("graphmill")
    original = logging.Logger(logger.name, logger.level)
    original.parent = logger.parent
    original.handlers = logger.handlers
    original.propagate = logger.propagate

    class Relay(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if (passed := record_filter(record)) and passed.levelno >= original.getEffectiveLevel():
                original.handle(passed)

    logger.handlers = [Relay()]
    logger.propagate = False
    try:
        yield logger
    finally:
        logger.handlers = original.handlers
        logger.propagate = original.propagate
        logger.setLevel(original.level)


def warnings_once(reword: Callable[[str], str] = str) -> RecordFilter:
    """Return a filter that rewords warnings, and drops those that it has passed before."""
    seen: set[str] = set()

    def first_only(record: logging.LogRecord) -> logging.LogRecord | None:
        if record.levelno != logging.WARNING:
            return record
        if (message := record.getMessage()) in seen:
            return None
        seen.add(message)
        return logging.makeLogRecord(vars(record) | {"msg": reword(message), "args": ()})

    return first_only
