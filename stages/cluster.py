"""Stage: partition a view's nodes, and record the cut and the balance."""

import numpy as np

from .logs import get_logger
from .runner.transforming import apply_transform
from .storage.artifact import write_artifact
from .study.job import Job
from .study.job_settings import TransformSettings

log = get_logger(__name__)


def run(job: Job[TransformSettings]) -> None:
    view, parts, cost = apply_transform(job)
    edges = view.edges
    sizes = np.bincount(parts[view.visible])
    row_parts = np.repeat(parts, np.diff(edges.indptr))
    cut_nnz = int(np.count_nonzero(parts[edges.indices] != row_parts))
    metadata = {
        "parts": len(sizes),
        "cut_edges": cut_nnz if edges.directed else cut_nnz // 2,
        "cut_share": cut_nnz / max(1, len(edges.indices)),
        "balance": float(sizes.max() / sizes.mean()),
    }
    log.info("%s", metadata)
    write_artifact(job.output, "cluster", {"parts": parts}, metadata, job.provenance(), cost)
