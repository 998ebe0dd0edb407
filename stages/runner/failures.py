"""What remains to be done after a job has failed."""

import os
import subprocess
import sys
from pathlib import Path

from ..study.plan import Plan
from .staleness import is_stale


def write_held_back_reports(plan: Plan) -> list[str]:
    """Write the reports that wait for a failed job and have a run to show. Returns their pages.

    They mark the runs that are missing, and say which run the model that was kept is from.
    """

    def is_made(path: str) -> bool:
        return Path(path).exists() and not is_stale(plan.jobs[path])

    written = []
    for page in plan.outputs("report"):
        job = plan.jobs[page]
        has_runs = is_made(job.inputs["manifest"]) and any(map(is_made, plan.inputs(job, "train")))
        runs = plan.inputs(job, "train", "ensemble")
        # A run of earlier code would pass for a current one.
        are_current = all(is_made(path) for path in runs if Path(path).exists())
        if has_runs and are_current and not all(map(is_made, job.inputs.values())):
            command = [sys.executable, "-P", "-m", "graphmill.runner.client", "1", os.devnull]
            if subprocess.run(command, input=job.to_json().encode()).returncode == os.EX_OK:
                written.append(page)
    return written
