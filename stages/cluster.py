"""Stage: partition a view's nodes, and record the cut and the balance."""

import logging

import numpy as np

from .runner.provenance import provenance_of
from .runner.transforming import apply_transform
from .storage.artifact import write_artifact
from .study.job import Job

log = logging.getLogger(__name__)


def run(job: Job) -> None:
    view, parts, cost = apply_transform(job)
    edges = view.edges
    sizes = np.bincount(parts[view.visible])
    crossing = int(
        np.count_nonzero(parts[edges.indices] != np.repeat(parts, np.diff(edges.indptr)))
    )
    metadata = {
        "parts": len(sizes),
        "cut_edges": crossing if edges.directed else crossing // 2,
        "cut_share": crossing / max(1, len(edges.indices)),
        "balance": float(sizes.max() / sizes.mean()),
    }
    log.info("%s", metadata)
    write_artifact(job.output, "cluster", {"parts": parts}, metadata, provenance_of(job), cost)
