"""Recording the warnings from building a graph in that graph, for its report."""

import logging
import sys
from collections.abc import Callable
from dataclasses import replace
from logging.handlers import BufferingHandler

from .record import Graph


def with_warnings(read: Callable[[], Graph]) -> Graph:
    logger = logging.getLogger("graphmill")
    recorder = BufferingHandler(sys.maxsize)
    recorder.setLevel(logging.WARNING)
    # Python shows warnings by itself only while there is no handler at all.
    handlers = [recorder] if logger.hasHandlers() else [recorder, logging.StreamHandler()]
    for handler in handlers:
        logger.addHandler(handler)
    try:
        graph = read()
    finally:
        for handler in handlers:
            logger.removeHandler(handler)
    return replace(
        graph, warnings=graph.warnings + [record.getMessage() for record in recorder.buffer]
    )
