"""Stage: compute once what a model or a sampler would otherwise compute at every step."""

from .runner.transforming import apply_transform
from .storage.artifact import write_artifact
from .study.job import Job
from .study.job_settings import TransformSettings


def run(job: Job[TransformSettings]) -> None:
    _, arrays, cost = apply_transform(job)
    write_artifact(job.output, job.settings.method, arrays, {}, job.provenance(), cost)
