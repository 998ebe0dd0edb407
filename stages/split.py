"""Stage: hold nodes or edges out, and say which view of the graph training may see."""

from importlib import import_module

from .runner.provenance import provenance_of
from .settings.split import SplitSettings
from .storage.artifact import write_artifact
from .storage.graphs import read_graph
from .study.job import Job


def run(job: Job) -> None:
    split = job.settings["split"]
    views = list(map(tuple, job.settings["views"]))
    arrays, metadata = import_module(f"graphmill.tasks.splits.{job.settings['of']}").divide(
        read_graph(job.inputs["graph"]),
        split if isinstance(split, str) else SplitSettings(**split),
        views,
        **job.settings["options"],
    )
    metadata = metadata.model_copy(update={"of": job.settings["of"], "views": views})
    write_artifact(
        job.output, "split", arrays, metadata.model_dump(mode="json"), provenance_of(job)
    )
