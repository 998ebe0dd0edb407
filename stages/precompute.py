"""Stage: compute once what a model or a sampler would otherwise compute at every step."""

from graphmill.graph.artifact import origin_of, write_artifact
from graphmill.job import Job
from graphmill.preprocess.method import apply_method


def run(job: Job) -> None:
    _, arrays, cost = apply_method(job)
    write_artifact(job.output, job.settings["method"], arrays, {}, origin_of(job), cost)
