"""What an artifact records of the job that made it."""

from ..storage.artifact import Artifact, Metadata
from ..study.job import Job


def provenance_of(job: Job) -> Metadata:
    inputs = {name: Artifact(path).digest for name, path in job.inputs.items()}
    return {"settings": job.settings, "inputs": inputs, "code": job.code}
