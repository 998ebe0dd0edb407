"""Stage: store which runs a study consists of, so that its report needs nothing else."""

import json

from .io.atomic import replacing
from .logs import get_logger
from .study.job import Job
from .study.job_settings import ManifestSettings

log = get_logger(__name__)


def run(job: Job[ManifestSettings]) -> None:
    reasons = (f"{pair.model} with {pair.sampler}: {pair.reason}" for pair in job.settings.left_out)
    for reason in dict.fromkeys(reasons):
        log.warning("left out %s", reason)
    with replacing(job.output) as temporary:
        temporary.write_text(json.dumps(job.settings.to_dict(), indent=1))
