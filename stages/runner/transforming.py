"""Running the preprocessing method that a job names, on the view that it names."""

from importlib import import_module
from typing import Any

from graphmill.graph.view import View
from graphmill.ops.stopwatch import stopwatch
from graphmill.storage.artifact import Metadata
from graphmill.storage.views import read_view
from graphmill.study.job import Job


def apply_transform(job: Job) -> tuple[View, Any, Metadata]:
    """The view, what the method's `compute(view, **options)` returned, and what that cost."""
    method = import_module(f"graphmill.transforms.{job.settings['method']}")
    view = read_view(job.inputs, job.settings["view"])
    with stopwatch() as watch:
        result = method.compute(view, **job.settings["options"])
        return view, result, watch.cost()
