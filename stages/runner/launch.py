"""Running one job in a process of its own, with its threads and its log."""

import gc
import logging
import os
import resource
import sys
import threading
import time
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from ..errors import GraphmillError, explain
from ..study.job import QUIET, Job
from .loading import kept_for_good

THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")
# Snakemake sets these for a rule's command.
BLAS_VARIABLES = ("OPENBLAS_NUM_THREADS", "GOTO_NUM_THREADS", "NUMEXPR_NUM_THREADS")
# The stages that train or apply a network.
NETWORK_STAGES = ("search", "train", "ensemble", "refit", "importance", "mapreduce", "export")
# The bytes in a unit of `ru_maxrss`.
MAXRSS_UNIT = 1 if sys.platform == "darwin" else 1024

log = logging.getLogger("graphmill")


class Formatter(logging.Formatter):
    """Offers the field `label`, which marks an error as one."""

    def format(self, record: logging.LogRecord) -> str:
        record.label = "Error: " if record.levelno >= logging.ERROR else ""
        return super().format(record)


def launch(job: Job, threads: int, log_file: str | Path | None) -> bool:
    """Run a job with progress and errors on the terminal and in its log. True if it succeeded."""
    terminal = logging.StreamHandler(sys.stderr)
    terminal.setLevel(logging.WARNING if QUIET in os.environ else logging.INFO)
    terminal.setFormatter(Formatter("[%(job)s] %(label)s%(message)s", defaults={"job": title(job)}))
    log.addHandler(terminal)
    if log_file:
        file = logging.FileHandler(log_file, "w", encoding="utf-8")
        file.setFormatter(Formatter("%(asctime)s %(label)s%(message)s"))
        log.addHandler(file)
    # A full disk would otherwise put a traceback beside every line, and bury the job's message.
    logging.raiseExceptions = False
    return run_logged(job, threads)


def run_logged(job: Job, threads: int) -> bool:
    """Run a job, and log its cost or its error. True if it succeeded."""
    # torch and numba read these as they load, so the stage is imported only afterwards.
    os.environ.update(variables(threads))
    log.setLevel(logging.DEBUG)
    log.debug("%s", job.to_json())
    started = time.perf_counter()
    try:
        with kept_for_good():
            stage = import_module(f"graphmill.{job.stage}")
        _flush_subnormals(job)
        stage.run(job)
    except (GraphmillError, OSError, MemoryError) as error:
        log.error("%s", explain(error))
    except Exception:
        log.exception("the job failed in a way that Graphmill does not expect.")
    else:
        _log_cost(time.perf_counter() - started)
        return True
    finally:
        # The process is about to end, and would first search all that is left for cycles.
        gc.freeze()
    return False


def end_with(pid: int) -> None:
    """End this process when that one does. It would otherwise race the job that replaces it."""
    import psutil

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            other = psutil.Process(pid)
            while other.is_running() and other.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _log_cost(seconds: float) -> None:
    """Peak memory counts the interpreter, and the pages of mapped files that are in memory."""
    whose = (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    peak = max(resource.getrusage(who).ru_maxrss for who in whose) * MAXRSS_UNIT / 1e6
    log.debug("finished in %.1f s, with a peak of %.0f MB", seconds, peak)


def variables(threads: int) -> dict[str, str]:
    """The environment of a job. Huge pages make a large tensor several times cheaper to fill."""
    return dict.fromkeys(THREAD_VARIABLES, str(threads)) | {"THP_MEM_ALLOC_ENABLE": "1"}


def _flush_subnormals(job: Job) -> None:
    """Treat numbers below 1e-38 as 0 in this thread and in those that it starts later.

    Weight decay takes a dead unit's weights there, where a CPU can be many times slower.
    """
    if job.stage in NETWORK_STAGES:
        import torch

        torch.set_flush_denormal(True)


def title(job: Job, folder: Path = Path()) -> str:
    """The stage, and the parts of the output's path that tell this job from the others."""
    output = Path(os.path.relpath(job.output, folder))
    generic = {"data", "artifacts", "raw", "reports", "studies", "exports", job.stage}
    parts = (*output.parent.parts, output.stem)
    return " ".join([job.stage, *(part for part in parts if part not in generic)])
