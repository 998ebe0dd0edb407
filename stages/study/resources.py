"""What a job asks of the machine, from the size of its input."""

from collections.abc import Iterable
from pathlib import Path

from graphmill.job import Job

INTERPRETER_MB = 1000
# Below this, a step is too short to share among threads, and cores are better spent on more jobs.
THREADED_MB = 500
MOST_THREADS = 16


def threads(inputs: Iterable[str]) -> int:
    return 1 if _megabytes(inputs) < THREADED_MB else MOST_THREADS


def memory_mb(inputs: Iterable[str]) -> int:
    """A rough allowance: the inputs, working copies of them, and the interpreter with torch."""
    return round(INTERPRETER_MB + 8 * _megabytes(inputs))


def gpus(job: Job) -> int:
    return int(job.settings["device"] == "cuda")


def _megabytes(paths: Iterable[str]) -> float:
    # Inputs are missing only while planning. Snakemake asks again just before it starts the job.
    return sum(path.stat().st_size for path in map(Path, paths) if path.exists()) / 1e6
