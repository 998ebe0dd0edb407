"""What an artifact records of the job that made it."""

from graphmill.storage.artifact import Artifact, Metadata
from graphmill.study.job import Job


def provenance_of(job: Job) -> Metadata:
    inputs = {name: Artifact(path).digest for name, path in job.inputs.items()}
    return {"settings": job.settings, "inputs": inputs, "code": job.code}
