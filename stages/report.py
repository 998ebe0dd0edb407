"""Stage: write a study's index.html and results.csv, from its manifest and its runs alone."""

import json
import logging
from pathlib import Path

from graphmill.graph.atomic import replacing
from graphmill.job import Job
from graphmill.reporting.page import render
from graphmill.reporting.results import load_boards, results_table
from graphmill.reporting.tables import write_csv

log = logging.getLogger(__name__)


def run(job: Job) -> None:
    page, results = job.outputs
    manifest = json.loads(Path(job.inputs["manifest"]).read_bytes())
    boards = load_boards(manifest)
    if missing := sum(not entry.run.seeds for board in boards for entry in board.entries):
        log.warning("%d configurations have not been run, and are shown as such", missing)
    write_csv(results, results_table(boards, manifest["seeds"]))
    # Within the workflow the export stage runs beside this one, so its files are sure to follow.
    folder, planned = Path(page).parent, job.settings.get("exporting", False)
    exported = [bool(b.scored) and (planned or b.exported_to(folder)) for b in boards]
    with replacing(page) as temporary:
        temporary.write_text(render(manifest, boards, exported), encoding="utf-8")
    log.info("wrote %s", page)
