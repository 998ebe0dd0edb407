"""What a job asks of the machine, from the size of what it reads."""

from collections.abc import Mapping
from pathlib import Path

from ..io.digests import part_files
from ..study.job import Job

INTERPRETER_MB = 1000
# Megabytes of memory for each one read, where a stage differs from the usual.
USUAL_COPIES = 4
COPIES = {"ingest": 8, "split": 1, "cluster": 8, "hag": 16, "report": 1, "portfolio": 1}
# Below this, cores are better spent on more jobs than on threads.
THREADED_MB = 500
# Below this, threads cannot make up for the warm start that a job loses with them.
ALONE_MB = 4
MOST_THREADS = 16
THREADED_STAGES = (
    "precompute",
    "search",
    "train",
    "ensemble",
    "refit",
    "importance",
    "mapreduce",
    "export",
    "lookup",
)


def threads(job: Job, jobs: Mapping[str, Job]) -> int:
    """`jobs` are all of its plan, by their first output. The machine's load has no say."""
    if job.stage not in THREADED_STAGES:
        return 1
    size = _megabytes(job)
    threaded = size >= THREADED_MB or (size >= ALONE_MB and runs_alone(job, jobs))
    return max(_workers(job), MOST_THREADS if threaded else 1)


def runs_alone(job: Job, jobs: Mapping[str, Job]) -> bool:
    """Whether each other job of any length must come before it or after it."""
    before = {job.output}
    after = {job.output}
    for output, other in reversed(list(jobs.items())):
        if output in before:
            before.update(other.inputs.values())
    for output, other in jobs.items():
        if not after.isdisjoint(other.inputs.values()):
            after.add(output)
    return all(_is_brief(jobs[output]) for output in jobs.keys() - before - after)


def _is_brief(job: Job) -> bool:
    is_yardstick = job.stage == "train" and job.settings["model"]["name"] == "constant"
    return is_yardstick or job.stage in ("manifest", "report")


def memory_mb(job: Job, attempt: int) -> int:
    """The interpreter with torch, and working copies of the inputs. A retry doubles it."""
    each = INTERPRETER_MB + COPIES.get(job.stage, USUAL_COPIES) * _megabytes(job)
    return round(each * _workers(job)) * 2 ** (attempt - 1)


def minutes(job: Job, attempt: int) -> int:
    """The time limit on a cluster. A retry doubles it."""
    factor = 4 if job.stage in ("train", "search", "refit") else 1
    return factor * round(30 + _megabytes(job) / 50) * 2 ** (attempt - 1)


def gpus(job: Job, offered: bool = False) -> int:
    """`offered` says that a scheduler has GPUs, which a job sees only if it asks for them."""
    device = job.settings["device"]
    is_classical = job.stage == "train" and job.settings["model"]["family"] != "models"
    wanted = device == "cuda" or (device == "auto" and offered and not is_classical)
    return _workers(job) if wanted else 0


def _workers(job: Job) -> int:
    return job.settings["training"]["workers"] if job.stage == "train" else 1


def _megabytes(job: Job) -> float:
    """Inputs are missing only while planning. Snakemake asks again before it starts the job."""
    paths = {Path(path) for path in job.inputs.values()}
    generated = 0
    if job.stage == "ingest":
        paths = {file for receipt in paths for file in receipt.parent.rglob("*")}
        paths |= {file for path in job.settings.get("files", ()) for file in part_files(path)}
        if job.settings["reader"] == "communities":  # the one generator of graphs of any size
            size = job.settings["options"]
            generated = 2 * size["nodes"] * (size["degree"] + size["features"])
    return (generated + sum(path.stat().st_size for path in paths if path.is_file())) / 1e6
