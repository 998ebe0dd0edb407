"""Meeting a `time_limit`: the deadlines of each data set, and the clock of the run.

The run's start time and cores are passed in environment variables, because as settings they
would make every job stale.
"""

import math
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

STARTED = "GRAPHMILL_STARTED"
CORES = "GRAPHMILL_CORES"
# The fractions of the limit by which training, and then `refit` and `importance`, must have ended.
# The rest is for the export and the report. If those need more, all deadlines are brought forward.
TRAINED = 0.7
TRAINED_BEFORE_REFIT = 0.55
FINISHED = 0.8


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


class Schedule(NamedTuple):
    """A data set's deadlines, in seconds from the start of the run.

    Data sets run one after another, so `start` is the sum of the earlier ones' limits.
    """

    start: float
    limit: float | None
    refit: bool

    @property
    def training_seconds(self) -> float | None:
        return self.limit and self.limit * (TRAINED_BEFORE_REFIT if self.refit else TRAINED)

    @property
    def training_due(self) -> float | None:
        return self.training_seconds and self.start + self.training_seconds

    @property
    def finishing_due(self) -> float | None:
        return self.limit and self.start + FINISHED * self.limit

    @property
    def end(self) -> float | None:
        return self.limit and self.start + self.limit
