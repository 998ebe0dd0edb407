"""Stage: read a data set in its own format and write the canonical graph.h5."""

import hashlib
import logging
from importlib import import_module
from pathlib import Path

from graphmill.errors import GraphmillError
from graphmill.graph.artifact import Artifact, origin_of
from graphmill.graph.store import write_graph
from graphmill.job import Job

log = logging.getLogger(__name__)


def run(job: Job) -> None:
    reader = import_module(f"graphmill.datasets.readers.{job.settings['reader']}")
    files = [file for receipt in job.inputs.values() for file in _checked_files(Path(receipt))]
    graph = reader.read(reader.Settings(**job.settings["options"]), files)
    log.info(
        "%d nodes and %d entries; dropped %d self loops and merged %d repeated edges",
        sum(map(len, graph.node_types.values())),
        sum(len(relation.indices) for relation in graph.relations.values()),
        graph.cleaned["self_loops"],
        graph.cleaned["repeated_edges"],
    )
    write_graph(job.output, graph, origin_of(job))


def _checked_files(receipt: Path) -> list[Path]:
    """The files on a receipt. Snakemake follows only the receipt, so they may have changed."""
    listed = Artifact(receipt, "download").facts["files"]
    files = {receipt.parent / name: sha256 for name, sha256 in listed.items()}
    for path, sha256 in files.items():
        if not path.is_file() or _sha256(path) != sha256:
            raise GraphmillError(
                f"{path} is missing or has changed since it was downloaded. "
                f"Delete {receipt} and run the study again."
            )
    return list(files)


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
