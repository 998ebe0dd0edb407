"""The provenance that an artifact records: its job's settings, inputs and code."""

from ..storage.artifact import Metadata, read_digest
from ..study.job import Job


def provenance_of(job: Job) -> Metadata:
    inputs = {name: read_digest(path) for name, path in job.inputs.items()}
    return {"settings": job.settings.to_dict(), "inputs": inputs, "code": job.code}
