"""Running the preprocessing method that a job names, on the view that it names."""

from importlib import import_module
from typing import Any

from ..graph.view import View
from ..ops.stopwatch import stopwatch
from ..storage.artifact import Metadata
from ..storage.views import read_view
from ..study.job import Job


def apply_transform(job: Job) -> tuple[View, Any, Metadata]:
    """The view, what the method's `compute(view, **options)` returned, and what that cost."""
    method = import_module(f"graphmill.transforms.{job.settings['method']}")
    view = read_view(job.inputs, job.settings["view"])
    with stopwatch() as watch:
        result = method.compute(view, **job.settings["options"])
        return view, result, watch.cost()
