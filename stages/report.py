"""Stage: write a study's page and tables, from its manifest and its runs alone."""

import logging
from pathlib import Path

from graphmill.reporting.boards import load_boards, read_manifest
from graphmill.reporting.leaderboard import write_leaderboards
from graphmill.reporting.ledger import write_ledger
from graphmill.reporting.page import write_page
from graphmill.reporting.rows import results_table
from graphmill.study.job import Job
from graphmill.tables.writing import write_csv

log = logging.getLogger(__name__)


def run(job: Job) -> None:
    page, results, markdown, latex = job.outputs
    manifest = read_manifest(job.inputs["manifest"])
    boards = load_boards(manifest)
    if missing := sum(not entry.run.seeds for board in boards for entry in board.entries):
        log.warning("%d configurations have not been run, and are shown as such", missing)
    write_csv(results, results_table(boards, manifest["seeds"]))
    write_leaderboards(markdown, latex, boards)
    # Within the workflow the export stage runs beside this one, so its files are sure to follow.
    folder, planned = Path(page).parent, job.settings.get("exporting", False)
    exported = [bool(b.scored) and (planned or b.exported_to(folder)) for b in boards]
    write_page(page, manifest, boards, exported)
    # No output of the rule: studies that run side by side in a folder would lock each other out.
    write_ledger()
    log.info("wrote %s", page)
