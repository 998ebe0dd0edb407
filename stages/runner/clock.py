"""The start time of a run and its number of cores, from which jobs meet a `time_limit`.

Both are passed in environment variables, because as settings they would make every job stale.
"""

import math
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

STARTED = "GRAPHMILL_STARTED"
CORES = "GRAPHMILL_CORES"


def start() -> None:
    """Start the clock for this process and its jobs, unless it is running."""
    os.environ.setdefault(STARTED, str(time.time()))


@contextmanager
def running() -> Iterator[None]:
    """Run the clock during the block, and then restore the environment."""
    was_running = STARTED in os.environ
    start()
    try:
        yield
    finally:
        if not was_running:
            del os.environ[STARTED]


def deadline(due: float | None) -> float:
    """Return the `time.time()` that is `due` seconds after the start of the run, or infinity."""
    return math.inf if due is None else float(os.environ.get(STARTED, time.time())) + due


def cores() -> int:
    """Return the cores of a local Snakemake, or 1 for any other runner."""
    return int(os.environ.get(CORES, 1))
