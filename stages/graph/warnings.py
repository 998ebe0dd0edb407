"""Keeping the warnings about a graph with the graph, so that its report can repeat them."""

import logging
import sys
from collections.abc import Callable
from dataclasses import replace
from logging.handlers import BufferingHandler

from .record import Graph


def with_warnings(read: Callable[[], Graph]) -> Graph:
    logger = logging.getLogger("graphmill")
    kept = BufferingHandler(sys.maxsize)
    kept.setLevel(logging.WARNING)
    # Python shows warnings by itself only while there is no handler at all.
    handlers = [kept] if logger.hasHandlers() else [kept, logging.StreamHandler()]
    for handler in handlers:
        logger.addHandler(handler)
    try:
        graph = read()
    finally:
        for handler in handlers:
            logger.removeHandler(handler)
    return replace(graph, warnings=graph.warnings + [record.getMessage() for record in kept.buffer])
