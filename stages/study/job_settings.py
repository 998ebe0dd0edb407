"""A study's problems and configurations as the JSON values that its jobs are given."""

from pathlib import Path
from typing import Any

from . import paths
from .configuration import Configuration, Space
from .job import Job
from .problem import Problem
from .resolve import Study

# Configurations, each with the job that trains it.
Trainings = list[tuple[Configuration, Job]]


def run_settings(c: Configuration, study: Study) -> dict[str, Any]:
    # The shards matter only after training.
    task = c.problem.task.model_dump(exclude={"shards"})
    return {
        "task": {"name": c.problem.task_name, "metric": c.problem.metric, "settings": task},
        **c.settings(),
        "initial": c.initial,
        "device": study.device,
    }


def describe_problem(problem: Problem, trainings: Trainings) -> dict[str, Any]:
    """The problem's entry in the manifest."""
    exports = (paths.RECOMMENDATIONS, *paths.EXPORTS) if problem.task.lookup() else paths.EXPORTS
    files = problem.entry.all_files | problem.user_files
    return {
        "name": problem.name,
        **problem.entry.model_dump(include={"description", "credit", "generated"}),
        "task": problem.task_name,
        "task_settings": problem.task.model_dump(),
        "exports": [Path(pattern).name for pattern in exports],
        "metric": problem.metric,
        "inductive": problem.inductive,
        "source": {
            "reader": problem.entry.reader,
            "options": problem.options.model_dump(mode="json"),
            "split": describe_split(problem),
            "files": [[Path(path).name, sha256] for path, sha256 in files.items()],
        },
        "configurations": [c.description() | {"run": job.output} for c, job in trainings],
    }


def describe_split(problem: Problem) -> str | dict[str, Any]:
    return problem.split if isinstance(problem.split, str) else problem.split.model_dump()


def describe_space(space: Space) -> dict[str, Any]:
    candidates = [{"settings": c.settings(), "shown": c.description()} for c in space.candidates]
    return {"goal": space.goal.model_dump(), "candidates": candidates, "points": space.points}
