"""What remains to be done after a job has failed."""

import os
import subprocess
import sys
from pathlib import Path

from graphmill.runner.staleness import is_stale
from graphmill.study.plan import Plan


def write_held_back_reports(plan: Plan) -> None:
    """Write the reports that wait only for an export or a lookup.

    They show how the runs went, and say which run the model that was kept is from.
    """

    def are_made(outputs: list[str]) -> bool:
        return all(Path(path).exists() and not is_stale(plan.jobs[path]) for path in outputs)

    for page in plan.outputs("report"):
        job = plan.jobs[page]
        trained = are_made(plan.inputs(job, "manifest", "train", "ensemble"))
        if trained and not are_made(plan.inputs(job, "export", "lookup")):
            command = [sys.executable, "-P", "-m", "graphmill.runner.client", "1", os.devnull]
            subprocess.run(command, input=job.to_json().encode(), check=False)
