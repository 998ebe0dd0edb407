"""Stage: search a view for partial sums that several nodes can share."""

import logging

from graphmill.graph.artifact import origin_of, write_artifact
from graphmill.job import Job
from graphmill.preprocess.hag import additions
from graphmill.preprocess.method import apply_method

log = logging.getLogger(__name__)


def run(job: Job) -> None:
    view, hag, cost = apply_method(job)
    facts = {
        "intermediates": hag.intermediates,
        "plain_additions": additions(view.edges.indptr),
        "additions": additions(hag.indptr),
        "levels": len(hag.levels) - 2,
    }
    log.info("%s", facts)
    write_artifact(job.output, "hag", hag._asdict(), facts, origin_of(job), cost)
