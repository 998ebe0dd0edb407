"""Stage: fetch a data set's files, check them, and write a receipt that lists them."""

import logging
import os
import shutil
from pathlib import Path

import pooch

from graphmill.errors import GraphmillError
from graphmill.runner.provenance import provenance_of
from graphmill.storage.artifact import write_artifact
from graphmill.study.job import QUIET, Job

RETRIES = 2

log = logging.getLogger(__name__)


def run(job: Job) -> None:
    mirror = os.environ.get("GRAPHMILL_MIRROR", "").rstrip("/")
    base = f"{mirror}/{job.settings['mirror']}" if mirror else job.settings["url"]
    remote = base.startswith(("http://", "https://"))
    files, shown = job.settings["files"], QUIET not in os.environ
    fetcher = pooch.create(
        Path(job.output).parent, base, registry=files, retry_if_failed=RETRIES if remote else 0
    )
    pooch.get_logger().setLevel(logging.WARNING)
    for name in files:
        log.info("fetching %s/%s", base, name)
        try:
            fetcher.fetch(name, downloader=None if remote else _copy, progressbar=shown)
        except (OSError, ValueError) as error:  # requests' errors, and pooch's for a checksum
            source = f"{job.settings['url']}/{name}"
            tried = f" from the mirror, at {base}/{name}" if mirror else ""
            raise GraphmillError(
                f"Could not download {source}{tried}: {error}\n"
                "Set GRAPHMILL_MIRROR to a folder or a base URL that holds that file as "
                f"{job.settings['mirror']}/{name}."
            ) from error
    # A file whose checksum the catalogue lacks is at least held to what it was when it arrived.
    found = {
        name: known or pooch.file_hash(fetcher.abspath / name) for name, known in files.items()
    }
    write_artifact(job.output, "download", {}, {"files": found}, provenance_of(job))


def _copy(source: str, target: str, fetcher: pooch.Pooch) -> None:
    shutil.copyfile(source, target)
