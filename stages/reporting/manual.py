"""Generating the manual's results page from a default run: `make results` and `make docs`.

The run's rows are stored beside the page, so that it can be regenerated without the run.
"""

import csv
import sys
from collections.abc import Sequence
from pathlib import Path

import yaml

from ..study.default_run import default_run
from ..study.paths import RESULTS
from .claims import Row, claims, judge_all, read_rows, tally
from .formatting import METRIC_NAMES, format_number, percent
from .rendering import render
from .statistics import summarise

ROWS_FILE = "reference/results.csv"
PAGE_FILE = "reference/results.md"
CONFIGURATION_COLUMNS = ("study", "dataset", "model", "sampler", "variant")
N_DIGITS = 5


def record_rows(root: Path, path: Path) -> None:
    """Save the columns that the page needs, from the default run in the folder `root`."""
    needed = {column for claim in claims() for case in claim.cases for column in case.columns}
    numeric = sorted(needed | {"test", "train_seconds"})
    with path.open("w", encoding="utf-8", newline="") as file:
        columns = [*CONFIGURATION_COLUMNS, "seed", "split", "status", "metric", "epochs", *numeric]
        writer = csv.DictWriter(file, columns, extrasaction="ignore", lineterminator="\n")
        writer.writeheader()
        for study in default_run():
            for row in read_rows(root / RESULTS.format(study=study)):
                values = {c: f"{float(row[c]):.{N_DIGITS}g}" for c in numeric if row.get(c)}
                writer.writerow({**row, **values, "study": study})


def results_page(path: Path) -> str:
    studies: dict[str, list[Row]] = {}
    for row in read_rows(path):
        studies.setdefault(row["study"], []).append(row)
    judged = judge_all(studies)
    tables = {study: _metric_table(rows) for study, rows in studies.items() if study != "demo"}
    notes = yaml.safe_load(path.with_name("results-notes.yaml").read_bytes())
    return render(
        "results.md.jinja", notes=notes, judged=judged, tally=tally(judged), tables=tables
    )


def _metric_table(rows: Sequence[Row]) -> list[list[str]]:
    """Tabulate a study: a header with each data set and its metric, then a row for each method."""
    by_method: dict[str, list[Row]] = {}
    titles = {}
    for row in rows:
        if row["status"] == "ok" and row["test"]:
            titles[row["dataset"]] = f"`{row['dataset']}`, {METRIC_NAMES[row['metric']]}"
            sampler = "" if row["sampler"] == "full" else f", `{row['sampler']}`"
            method = f"`{row['model']}`{sampler} {row['variant']}".strip()
            by_method.setdefault(method, []).append(row)
    table = [["Method", *titles.values()]]
    for method, seeds in by_method.items():
        table.append([method, *(_format_cell(seeds, dataset) for dataset in titles)])
    return table


def _format_cell(rows: Sequence[Row], dataset: str) -> str:
    if not (rows := [row for row in rows if row["dataset"] == dataset]):
        return ""
    stats = summarise([float(row["test"]) for row in rows])
    seconds = summarise([float(row["train_seconds"]) for row in rows]).mean
    return f"{percent(stats)} ({len(rows)} × {format_number(round(seconds, 2))} s)"


if __name__ == "__main__":
    manual = Path(sys.argv[1])
    for run in sys.argv[2:]:
        record_rows(Path(run), manual / ROWS_FILE)
    (manual / PAGE_FILE).write_text(results_page(manual / ROWS_FILE), encoding="utf-8")
