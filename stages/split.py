"""Stage: hold out nodes or edges, and record which view of the graph training may see."""

from importlib import import_module

from .storage.artifact import write_artifact
from .storage.graphs import read_graph
from .study.job import Job
from .study.job_settings import SplitJobSettings


def run(job: Job[SplitJobSettings]) -> None:
    settings = job.settings
    splitter = import_module(f"graphmill.tasks.splits.{settings.of}")
    graph = read_graph(job.inputs["graph"])
    arrays, metadata = splitter.make_splits(
        graph, settings.split, settings.views, **settings.options
    )
    metadata = metadata.model_copy(update={"of": settings.of, "views": settings.views})
    write_artifact(job.output, "split", arrays, metadata.model_dump(mode="json"), job.provenance())
