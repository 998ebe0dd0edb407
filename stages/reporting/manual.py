"""Generating the manual's results page from a default run: `make results` and `make docs`.

The run's rows are stored beside the page, so that it can be regenerated without the run.
"""

import csv
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ..study.default_run import default_run
from ..study.paths import RESULTS
from .claims import Row, claims, judge_all, tally
from .formatting import METRIC_NAMES, format_number, percent
from .statistics import summarise
from .templating import render

ROWS = "reference/results.csv"
PAGE = "reference/results.md"
KEY_COLUMNS = (
    "study",
    "dataset",
    "model",
    "sampler",
    "variant",
    "seed",
    "split",
    "status",
    "metric",
)
DIGITS = 5


class ScoreTable(NamedTuple):
    """A study's table: a column for each data set with its metric, and a row for each method."""

    study: str
    columns: list[str]
    rows: list[list[str]]


def record(root: Path, path: Path) -> None:
    """Save the columns that the page needs, from the default run in the folder `root`."""
    claimed = {column for claim in claims() for case in claim.cases for column in case.columns}
    measured = sorted(claimed | {"test", "train_seconds"})
    with path.open("w", encoding="utf-8", newline="") as file:
        columns = [*KEY_COLUMNS, "epochs", *measured]
        writer = csv.DictWriter(file, columns, extrasaction="ignore", lineterminator="\n")
        writer.writeheader()
        for study in default_run():
            for row in _read_rows(root / RESULTS.format(study=study)):
                rounded = {c: f"{float(row[c]):.{DIGITS}g}" for c in measured if row.get(c)}
                writer.writerow({**row, **rounded, "study": study})


def results_page(path: Path) -> str:
    studies: dict[str, list[Row]] = {}
    for row in _read_rows(path):
        studies.setdefault(row["study"], []).append(row)
    judged = judge_all(studies)
    return render(
        "results.md.jinja",
        judged=judged,
        tally=tally(judged),
        tables=[_score_table(study, rows) for study, rows in studies.items() if study != "demo"],
    )


def _read_rows(path: Path) -> list[Row]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def _score_table(study: str, rows: Sequence[Row]) -> ScoreTable:
    cells: dict[str, dict[str, list[Row]]] = {}
    columns = {}
    for row in rows:
        if row["status"] == "ok" and row["test"]:
            columns[row["dataset"]] = f"`{row['dataset']}`, {METRIC_NAMES[row['metric']]}"
            cells.setdefault(_method_name(row), {}).setdefault(row["dataset"], []).append(row)
    lines = [
        [method, *(_format_cell(by_dataset.get(dataset, [])) for dataset in columns)]
        for method, by_dataset in cells.items()
    ]
    return ScoreTable(study, ["Method", *columns.values()], lines)


def _method_name(row: Row) -> str:
    sampler = "" if row["sampler"] == "full" else f", `{row['sampler']}`"
    return f"`{row['model']}`{sampler} {row['variant']}".strip()


def _format_cell(rows: Sequence[Row]) -> str:
    if not rows:
        return ""
    score = summarise([float(row["test"]) for row in rows])
    seconds = summarise([float(row["train_seconds"]) for row in rows]).mean
    return f"{percent(score)} ({len(rows)} × {format_number(round(seconds, 2))} s)"


if __name__ == "__main__":
    manual = Path(sys.argv[1])
    for run in sys.argv[2:]:
        record(Path(run), manual / ROWS)
    (manual / PAGE).write_text(results_page(manual / ROWS), encoding="utf-8")
