"""Stage: read a data set in its own format and write the canonical graph.h5."""

import logging
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path

from .errors import GraphmillError
from .graph.database import Database
from .graph.warnings import with_warnings
from .io.archives import check_archive
from .io.digests import sha256_of
from .runner.provenance import provenance_of
from .storage.artifact import Artifact
from .storage.graphs import write_graph
from .study.document import Source
from .study.job import Job

log = logging.getLogger(__name__)


def run(job: Job, sources: Mapping[str, Source] | None = None) -> None:
    """Read the data set. `sources` are the tables in memory, by the name that stands for a path."""
    reader = import_module(f"graphmill.datasets.readers.{job.settings['reader']}")
    files = [file for receipt in job.inputs.values() for file in _downloaded(Path(receipt))]
    digests = job.settings.get("files", {})
    on_disk = {path: digest for path, digest in digests.items() if path not in (sources or {})}
    files += _checked(on_disk, "the run began. Run the study again.")
    for file in files:
        check_archive(file)
    settings = reader.Settings(**job.settings["options"])
    arguments = (settings, files) if on_disk == digests else (settings, files, sources)
    graph = with_warnings(lambda: reader.read(*arguments))
    nodes = sum(map(len, graph.node_types.values()))
    entries = sum(len(relation.edges.indices) for relation in graph.relations.values())
    size = (
        f"{nodes} rows" if isinstance(graph, Database) else f"{nodes} nodes and {entries} entries"
    )
    cleaned = [f"{what.replace('_', ' ')}: {count}" for what, count in graph.cleaned.items()]
    log.info("%s", "; ".join([size, *cleaned]))
    write_graph(job.output, graph, provenance_of(job))


def _downloaded(receipt: Path) -> list[Path]:
    """The files on a receipt. Snakemake follows only the receipt, so they may have changed."""
    listed = Artifact(receipt, "download").metadata["files"]
    digests = {str(receipt.parent / name): sha256 for name, sha256 in listed.items()}
    return _checked(digests, f"it was downloaded. Delete {receipt} and run the study again.")


def _checked(digests: dict[str, str], since: str) -> list[Path]:
    for path, sha256 in digests.items():
        if not Path(path).exists() or sha256_of(path) != sha256:
            raise GraphmillError(f"{path} is missing or has changed since {since}")
    return list(map(Path, digests))
