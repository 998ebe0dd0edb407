"""reports/index.html: the list of studies, and the verdicts on published claims."""

import csv
import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from ..study.paths import LEDGER, MANIFESTS, RESULTS
from .claims import MIN_RATIO, TOLERANCE, Row, judge_all, tally
from .manifest import Manifest, read_manifest
from .templating import render, write_text


class ReportedStudy(NamedTuple):
    manifest: Manifest
    rows: list[Row]


def write_ledger(root: Path) -> None:
    """Write the page. `root` is the folder that holds reports/ and data/."""
    with _locked((root / LEDGER).parent):
        studies = list(_reported_studies(root))
        # A user's study may have the name of a shipped one.
        shipped = {manifest.study: rows for manifest, rows in studies if manifest.file is None}
        judged = judge_all(shipped)
        any_measured = any(finding.measured for _, findings in judged for finding in findings)
        html = render(
            "ledger.html",
            studies=studies,
            judged=judged if any_measured else [],
            tally=tally(judged),
            tolerance=TOLERANCE,
            min_ratio=MIN_RATIO,
        )
        write_text(root / LEDGER, html)


def _reported_studies(root: Path) -> Iterator[ReportedStudy]:
    for path in sorted((root / MANIFESTS).glob("*.json")):
        results = root / RESULTS.format(study=path.stem)
        # Snakemake removes a study's files while it remakes them. That job writes the ledger again.
        with suppress(FileNotFoundError), results.open(encoding="utf-8", newline="") as file:
            yield ReportedStudy(read_manifest(path), list(csv.DictReader(file)))


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Hold a lock on the folder, so that the last report to write the ledger sees all others."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # a file system without locks
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
