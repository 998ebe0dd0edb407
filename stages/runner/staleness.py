"""Detection of stale outputs, and so of the jobs that must run, from the files alone.

Snakemake's own records are not used, because users delete .snakemake/.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

from ..storage.artifact import read_provenance
from ..study.job import Job
from ..study.plan import Plan


def is_stale(job: Job) -> bool:
    """Return whether a job left only some outputs, or made them with other code or settings."""
    output = Path(job.output)
    if not output.exists():
        return False
    if not all(Path(path).exists() for path in job.outputs):
        return True
    if job.stage == "manifest":
        return _read_json(output) != job.settings.to_dict()
    if job.stage == "export":
        return _read_json(output) != json.loads(job.to_json())
    # A report and a lookup store no provenance, and rerun with their inputs. The reader of a
    # damaged artifact raises an error that says how to make it again.
    if output.suffix != ".h5" or not (provenance := read_provenance(output)):
        return False
    # Any other artifact has its settings' digest in its path.
    if job.stage == "download" and provenance.get("settings") != job.settings.to_dict():
        return True
    return provenance.get("code") != job.code


def _read_json(path: Path) -> object:
    try:
        return json.loads(path.read_bytes())
    except ValueError:
        return None


def jobs_to_run(plan: Plan) -> list[Job]:
    """Return the jobs whose output is missing, stale or outdated, and their descendants."""
    jobs: dict[str, Job] = {}
    for output, job in plan.jobs.items():
        inputs = job.inputs.values()
        mtime = Path(output).exists() and Path(output).stat().st_mtime_ns
        is_due = not mtime or jobs.keys() & inputs or is_stale(job)
        if is_due or any(Path(path).stat().st_mtime_ns > mtime for path in inputs):
            jobs[output] = job
    return list(jobs.values())


def write_blocked_reports(plan: Plan) -> list[str]:
    """Write each report that a failed job blocks, if it has a run to show. Return their pages.

    Such a report marks the missing runs, and names the run that the saved model comes from.
    """

    def is_current(path: str) -> bool:
        return Path(path).exists() and not is_stale(plan.jobs[path])

    pages = []
    for page in plan.outputs("report"):
        job = plan.jobs[page]
        train_outputs = plan.inputs(job, "train")
        has_runs = is_current(job.inputs["manifest"]) and any(map(is_current, train_outputs))
        runs = plan.inputs(job, "train", "ensemble")
        # The report would show a stale run as if it were current.
        are_current = all(is_current(path) for path in runs if Path(path).exists())
        if has_runs and are_current and not all(map(is_current, job.inputs.values())):
            command = [sys.executable, "-P", "-m", "graphmill.runner.client", "1", os.devnull]
            if subprocess.run(command, input=job.to_json().encode()).returncode == os.EX_OK:
                pages.append(page)
    return pages
