"""Running studies, in this process or through the command line."""

import csv
import os
import subprocess
import sysconfig
from importlib import import_module
from pathlib import Path

import yaml

from graphmill.study.plan import Plan
from graphmill.study.resolve import load_study

ROOT = Path(__file__).parents[2]
SMALL = {"from": "generated", "options": {"nodes": 300, "classes": 3, "features": 8, "signal": 2}}


def write_study(path="study.yaml", *, models, samplers=("full",), dataset=SMALL, **keys):
    """A study of one experiment, on a data set called `small`."""
    experiment = {"datasets": ["small"], "models": list(models)}
    if "auto" not in models:
        experiment["samplers"] = list(samplers)
    experiment["training"] = {"epochs": 20} | keys.pop("training", {})
    study = {"seeds": 2, "datasets": {"small": dataset}, "experiments": [experiment]} | keys
    Path(path).write_text(yaml.safe_dump(study, sort_keys=False), encoding="utf-8")
    return Path(path)


def plan_of(path):
    return Plan([load_study(Path(path))])


def jobs_of(plan, stage):
    return [job for job in plan.jobs.values() if job.stage == stage]


def listed_trainings(plan):
    """Return the training jobs except `constant`, which is added to any study of a user's data."""
    return [job for job in jobs_of(plan, "train") if job.settings.model.name != "constant"]


def run_job(job):
    import_module(f"graphmill.{job.stage}").run(job)


def run_plan(plan, *stages):
    """Run the jobs of those stages, or of all, whose output is missing."""
    for job in plan.jobs.values():
        if job.stage in (stages or [job.stage]) and not Path(job.output).exists():
            run_job(job)
    return plan


def results(study="study", folder="."):
    with Path(folder, "reports", study, "results.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def command(program, *arguments, cwd=".", succeeds=True, **variables):
    """Run a program of this environment and return its output. The mirror is unset by default."""
    environment = {k: v for k, v in os.environ.items() if k != "GRAPHMILL_MIRROR"} | variables
    process = subprocess.run(
        [Path(sysconfig.get_path("scripts"), program), *arguments],
        cwd=cwd,
        env=environment,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    assert (process.returncode == 0) == succeeds, process.stdout
    return process.stdout


def transform_of(job, view, method):
    """Return the path of that transform's output among a job's inputs."""
    (path,) = (p for name, p in job.inputs.items() if name.startswith(f"{view}/{method} "))
    return path
