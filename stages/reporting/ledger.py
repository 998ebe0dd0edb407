"""reports/index.html: the studies that have a report here, and the papers' claims."""

import csv
import fcntl
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from graphmill.reporting.boards import read_manifest
from graphmill.reporting.claims import TOLERANCE, Verdict, claims, judge
from graphmill.reporting.templating import write_from
from graphmill.storage.artifact import Metadata
from graphmill.study.shipped import LEDGER, MANIFESTS, report_paths


def write_ledger() -> None:
    with _in_turn(Path(LEDGER).parent):
        studies = list(_reported())
        # A user's study may have the name of a shipped one.
        shipped = {study["study"]: study["rows"] for study in studies if not study["file"]}
        judged = [(claim, [judge(case, shipped) for case in claim.cases]) for claim in claims()]
        tally = Counter(finding.verdict for _, findings in judged for finding in findings)
        write_from(
            "ledger.html",
            LEDGER,
            studies=studies,
            judged=judged if any(f.measured for _, findings in judged for f in findings) else [],
            tally={verdict: tally[verdict] for verdict in Verdict},
            tolerance=TOLERANCE,
        )


def _reported() -> Iterator[Metadata]:
    """The manifests, each with the rows of its results.csv."""
    for path in sorted(Path(MANIFESTS).glob("*.json")):
        # Snakemake removes a study's files while it makes them anew. That job will come here too.
        with suppress(FileNotFoundError):
            manifest, results = read_manifest(path), Path(report_paths(path.stem)[1])
            with results.open(encoding="utf-8", newline="") as file:
                yield manifest | {"rows": list(csv.DictReader(file))}


@contextmanager
def _in_turn(folder: Path) -> Iterator[None]:
    """Each report writes the ledger, so the last to do so must have seen all the others."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # a file system without locks
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
