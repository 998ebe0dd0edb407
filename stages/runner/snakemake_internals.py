"""Every use of Snakemake's private interfaces, where no public one does the same.

tests/e2e/test_workflow.py and test_slurm.py exercise each use, and pyproject.toml allows only the
release that has passed them.
"""

import logging
import re
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from snakemake.logging import ColorizingTextHandler, logger
from snakemake.settings.enums import RerunTrigger
from snakemake_interface_logger_plugins.common import LogEvent

from ..io.limits import memory_limit
from ..study.plan import Plan
from .locks import clear_stale_locks
from .staleness import is_stale

# The object that a Snakefile knows as `workflow`.
Workflow = Any

DEFAULT_RATE = (100, 1)
FAILED_COMMAND = re.compile(r"(?s)graphmill.runner.client .* returned non-zero exit status 1\.")
SCHEDULING = re.compile(r"Select jobs to execute|Execute \d+ jobs")
PROGRESS_LINES = 20
MAX_SILENT_SECONDS = 120


class ProgressFilter(logging.Filter):
    """Shows Snakemake's progress line only every 5 % of the jobs, or after a long silence."""

    def __init__(self) -> None:
        super().__init__()
        self._part = 0
        self._last_shown = time.monotonic()

    def filter(self, record: logging.LogRecord) -> bool:
        event = vars(record).get("event")
        if event != LogEvent.PROGRESS:
            return event != LogEvent.JOB_FINISHED and not SCHEDULING.match(record.getMessage())
        part = PROGRESS_LINES * vars(record)["done"] // vars(record)["total"]
        now = time.monotonic()
        if part <= self._part and now - self._last_shown <= MAX_SILENT_SECONDS:
            return False
        self._part = part
        self._last_shown = now
        return True


def adjust_before_scheduling(workflow: Workflow, plan: Plan, aliases: Mapping[str, str]) -> None:
    """Replace targets by their aliases, rerun stale jobs, and fit the run to the machine.

    Snakemake learns its settings only after it has read the rules, and has no hook in between.
    """
    prepare_dag = workflow._prepare_dag

    def prepare_adjusted(*arguments: Any, **options: Any) -> None:
        settings = workflow.dag_settings
        settings.targets = [aliases.get(target, target) for target in settings.targets]
        if workflow.is_main_process:
            clear_stale_locks(Path(".snakemake"))
        _drop_default_rate_limit(workflow.scheduling_settings)
        if runs_jobs_locally(workflow) and "mem_mb" not in workflow.global_resources:
            workflow.register_resource("mem_mb", memory_limit() // 10**6)
        prepare_dag(*arguments, **options)
        # `--forcerun` would also make targets of these, and so run past the stage asked for.
        if workflow.is_main_process:
            workflow.dag.forcefiles.update(_stale_outputs(plan, settings.rerun_triggers))

    workflow._prepare_dag = prepare_adjusted


def _stale_outputs(plan: Plan, triggers: frozenset[RerunTrigger]) -> list[str]:
    jobs = list(plan.jobs.values())
    # `--rerun-triggers mtime` is how a user keeps artifacts across a change to the code.
    if RerunTrigger.PARAMS not in triggers:
        jobs = [job for job in jobs if job.stage in ("manifest", "export", "report")]
    return [job.output for job in jobs if is_stale(job)]


def _drop_default_rate_limit(settings: Any) -> None:
    """Remove the default limit on jobs per second, but not one that the user has set.

    With a limit, each finished job leaks a timer, and a hundred timers take a quarter of a core.
    """
    rate = settings and settings.max_jobs_per_timespan
    if rate and (rate.max_jobs, rate.timespan) == DEFAULT_RATE:
        settings.max_jobs_per_timespan = None


def runs_jobs_locally(workflow: Workflow) -> bool:
    return bool(workflow.local_exec)


def submits_to_slurm(workflow: Workflow) -> bool:
    return workflow.executor_plugin is not None and workflow.executor_plugin.name == "slurm"


def slurm_partition(workflow: Workflow, rule: str) -> str | None:
    """Return the partition that the user has chosen for a rule's jobs, if any."""
    settings = workflow.resource_settings
    for chosen in (settings.overwrite_resources.get(rule), settings.default_resources):
        if chosen and "slurm_partition" in chosen:
            return str(chosen["slurm_partition"].raw)
    return None


def was_interrupted(workflow: Workflow) -> bool:
    """Return whether the run was interrupted by the user, as opposed to a failed job."""
    return bool(workflow.scheduler._user_kill or workflow.scheduler.running)


def is_verbose(workflow: Workflow) -> bool:
    return bool(workflow.output_settings.verbose)


def shorten_output(workflow: Workflow) -> None:
    """Keep the jobs' own messages from being buried under Snakemake's."""
    logger.addFilter(_is_not_a_failed_command)
    if not is_verbose(workflow):
        for handler in logger.handlers:
            if isinstance(handler, ColorizingTextHandler):
                handler.addFilter(ProgressFilter())


def _is_not_a_failed_command(record: logging.LogRecord) -> bool:
    """Filter out Snakemake's report of a failed job, which would repeat its whole JSON."""
    return not FAILED_COMMAND.search(record.getMessage())
