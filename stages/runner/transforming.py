"""The step that the stages `cluster`, `hag` and `precompute` share: preprocessing a view."""

from importlib import import_module
from typing import Any

from ..graph.view import View
from ..ops.stopwatch import stopwatch
from ..storage.artifact import Metadata
from ..storage.splits import read_view
from ..study.job import Job
from ..study.job_settings import TransformSettings


def apply_transform(job: Job[TransformSettings]) -> tuple[View, Any, Metadata]:
    """Return the view, the result of the method's `compute(view, **options)`, and its cost."""
    method = import_module(f"graphmill.transforms.{job.settings.method}")
    view = read_view(job.inputs, job.settings.view)
    with stopwatch() as watch:
        result = method.compute(view, **job.settings.options)
        return view, result, watch.cost()
