"""The reports that are written although a job has failed."""

import os
import subprocess
import sys
from pathlib import Path

from ..study.plan import Plan
from .staleness import is_stale


def write_blocked_reports(plan: Plan) -> list[str]:
    """Write each report that a failed job blocks, if it has a run to show. Return their pages.

    Such a report marks the missing runs, and names the run that the saved model comes from.
    """

    def is_current(path: str) -> bool:
        return Path(path).exists() and not is_stale(plan.jobs[path])

    written = []
    for page in plan.outputs("report"):
        job = plan.jobs[page]
        has_runs = is_current(job.inputs["manifest"]) and any(
            map(is_current, plan.inputs(job, "train"))
        )
        runs = plan.inputs(job, "train", "ensemble")
        # The report would show a stale run as if it were current.
        are_current = all(is_current(path) for path in runs if Path(path).exists())
        if has_runs and are_current and not all(map(is_current, job.inputs.values())):
            command = [sys.executable, "-P", "-m", "graphmill.runner.client", "1", os.devnull]
            if subprocess.run(command, input=job.to_json().encode()).returncode == os.EX_OK:
                written.append(page)
    return written
