"""When the jobs of a study with a `time_limit` must be done, and how many cores they share.

Both travel in variables, because in a job they would make every run differ.
"""

import math
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

from ..study.job import Job

STARTED = "GRAPHMILL_STARTED"
CORES = "GRAPHMILL_CORES"


def start() -> None:
    """Start the clock for this process and its jobs, unless it is running."""
    os.environ.setdefault(STARTED, str(time.time()))


@contextmanager
def running() -> Iterator[None]:
    """As `start`, and leave the environment as it was."""
    was_running = STARTED in os.environ
    start()
    try:
        yield
    finally:
        if not was_running:
            del os.environ[STARTED]


def deadline(job: Job) -> float:
    """The `time.time()` at which the job's `due` seconds of the run have passed."""
    due = job.settings.get("due")
    return math.inf if due is None else float(os.environ.get(STARTED, time.time())) + due


def cores() -> int:
    """Those of a local Snakemake. Any other runner is taken to run one job at a time."""
    return int(os.environ.get(CORES, 1))
