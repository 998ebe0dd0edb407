"""Running the preprocessing method that a job names, on the view that it names."""

from importlib import import_module
from typing import Any

from graphmill.graph.artifact import Facts
from graphmill.graph.view import View, read_view
from graphmill.job import Job
from graphmill.stopwatch import stopwatch


def apply_method(job: Job) -> tuple[View, Any, Facts]:
    """The view, what the method's `compute(view, **options)` returned, and what that cost."""
    method = import_module(f"graphmill.preprocess.{job.settings['method']}")
    view = read_view(job.inputs, job.settings["view"])
    with stopwatch() as watch:
        result = method.compute(view, **job.settings["options"])
        return view, result, watch.cost()
