"""Stage: search a view for partial sums that several nodes can share."""

from .logs import get_logger
from .runner.transforming import apply_transform
from .storage.artifact import write_artifact
from .study.job import Job
from .study.job_settings import TransformSettings
from .transforms.hag import additions

log = get_logger(__name__)


def run(job: Job[TransformSettings]) -> None:
    view, hag, cost = apply_transform(job)
    metadata = {
        "intermediates": hag.intermediates,
        "plain_additions": additions(view.edges.indptr),
        "additions": additions(hag.indptr),
        "levels": len(hag.levels) - 2,
    }
    log.info("%s", metadata)
    write_artifact(job.output, "hag", hag._asdict(), metadata, job.provenance(), cost)
