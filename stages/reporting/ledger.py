"""reports/index.html: the list of studies, and the verdicts on published claims."""

import csv
import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..study.paths import LEDGER, MANIFESTS, RESULTS
from .claims import MIN_RATIO, TOLERANCE, Row, judge_all, tally
from .manifest import read_manifest
from .templating import render, write_text


def write_ledger(root: Path) -> None:
    """Write reports/index.html under `root`: the list of studies, and the claims' verdicts."""
    with _locked((root / LEDGER).parent):
        studies = []
        for path in sorted((root / MANIFESTS).glob("*.json")):
            # Snakemake removes a study's files to remake them. That job rewrites the ledger.
            with suppress(FileNotFoundError):
                rows = read_rows(root / RESULTS.format(study=path.stem))
                studies.append((read_manifest(path), rows))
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


def read_rows(path: Path) -> list[Row]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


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
