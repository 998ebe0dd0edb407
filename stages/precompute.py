"""Stage: compute once what a model or a sampler would otherwise compute at every step."""

from graphmill.runner.provenance import provenance_of
from graphmill.runner.transforming import apply_method
from graphmill.storage.artifact import write_artifact
from graphmill.study.job import Job


def run(job: Job) -> None:
    _, arrays, cost = apply_method(job)
    write_artifact(job.output, job.settings["method"], arrays, {}, provenance_of(job), cost)
