"""Testing published claims against the shipped studies' results, for reports/index.html."""

import csv
from collections.abc import Mapping, Sequence
from contextlib import suppress
from enum import StrEnum
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import yaml

from ..io.atomic import locking_folder
from ..settings.manifest import Selector, read_manifest
from ..settings.strict import Strict
from ..study.paths import LEDGER, MANIFESTS, RESULTS
from .formatting import NON_FRACTIONS, format_number, percent
from .rendering import render, write_text
from .statistics import Lead, are_paired, lead, summarise

# The planner reruns the report when a file that `READS` names changes.
READS = "claims.yaml"
# The points by which a result may miss the published one: about two standard deviations over seeds.
TOLERANCE = 1.5
# Beating a baseline takes at least this ratio, because no test can separate a tiny lead from none.
MIN_RATIO = 1.01

# A row of results.csv.
Row = Mapping[str, str]


class Verdict(StrEnum):
    REPRODUCED = "reproduced"
    NOT_REPRODUCED = "not reproduced"
    UNDECIDED = "undecided"
    NOT_TESTABLE = "not testable on this data"


class Case(Strict):
    """One test of a claim. claims.yaml describes the keys."""

    name: str
    published: str = ""
    study: str = ""
    dataset: str = ""
    column: str = "test"
    per_epoch: bool = False
    of: Selector = Selector()
    against: list[Selector] = []
    reaches: float | None = None
    within: float = TOLERANCE
    at_least: float | None = None
    at_most: float | None = None
    ahead_by: float | None = None
    times: float | None = None
    needs: str = ""
    cause: str = ""

    @property
    def columns(self) -> list[str]:
        return self.column.split(" + ")

    @property
    def is_fraction(self) -> bool:
        """True if the column is a fraction, which claims.yaml and the page give in per cent."""
        if self.column.startswith("test"):
            return self.column.removeprefix("test_") not in NON_FRACTIONS
        return self.column == "empty_rows"

    @property
    def scale(self) -> int:
        return 100 if self.is_fraction else 1


class Claim(Strict):
    topic: str
    claim: str
    source: str
    protocol: str
    cases: list[Case]


class Finding(NamedTuple):
    """A case's verdict, the reason for it, and the measured mean ± standard deviation."""

    verdict: Verdict
    reason: str
    measurement: str = ""
    n_seeds: int = 0

    @property
    def falls_short(self) -> bool:
        return self.verdict in (Verdict.NOT_REPRODUCED, Verdict.UNDECIDED)


ClaimFindings = list[tuple[Claim, list[Finding]]]


@cache
def claims() -> list[Claim]:
    """Load claims.yaml. A case inherits the keys that it lacks from its claim's `shared`."""
    documents = yaml.safe_load(Path(__file__).with_name(READS).read_bytes())
    for claim in documents:
        shared = claim.pop("shared", {})
        claim["cases"] = [shared | case for case in claim["cases"]]
    return list(map(Claim.model_validate, documents))


def judge_all(studies: Mapping[str, Sequence[Row]]) -> ClaimFindings:
    return [(claim, [judge(case, studies) for case in claim.cases]) for claim in claims()]


def tally(judged: ClaimFindings) -> dict[Verdict, int]:
    verdicts = [finding.verdict for _, findings in judged for finding in findings]
    return {verdict: verdicts.count(verdict) for verdict in Verdict}


def judge(case: Case, studies: Mapping[str, Sequence[Row]]) -> Finding:
    """Test a case. `studies` has the rows of each study's results.csv, by study name."""
    if case.needs:
        return Finding(Verdict.NOT_TESTABLE, f"It needs {case.needs}.")
    if case.study not in studies:
        return Finding(Verdict.NOT_TESTABLE, f"The study {case.study} has not been run here.")
    method_rows = _select_rows(case, case.of, studies[case.study])
    baselines = [_select_rows(case, selector, studies[case.study]) for selector in case.against]
    if not (method_rows and all(baselines)) or len(set(map(len, baselines))) > 1:
        return Finding(Verdict.NOT_TESTABLE, "A run that it needs is missing, or has diverged.")

    values = [_measure(case, row) for row in method_rows]
    measurement = _format_measurement(case, values)
    if not baselines:
        return Finding(*_judge_bound(case, values), measurement, len(values))

    # Several baselines are averaged, seed by seed.
    against = [fmean(_measure(case, row) for row in rows) for rows in zip(*baselines, strict=True)]
    splits = [[int(row["split"]) for row in rows] for rows in (method_rows, baselines[0])]
    verdict, reason = _judge_comparison(case, values, against, are_paired(*splits))
    measurement += f" against {_format_measurement(case, against)}"
    return Finding(verdict, reason, measurement, min(len(values), len(against)))


def _select_rows(case: Case, selector: Selector, results: Sequence[Row]) -> list[Row]:
    """Select a configuration's finished seeds. Results of an older version may lack a column."""
    return [
        row
        for row in results
        if row["dataset"] == case.dataset
        and row["status"] == "ok"
        and all(row.get(column) for column in case.columns)
        and selector.matches(row)
    ]


def _judge_bound(case: Case, values: list[float]) -> tuple[Verdict, str]:
    values = [case.scale * value for value in values]
    if case.at_most is not None:
        slack = lead([case.at_most] * len(values), values, is_paired=True)
        return _decide(slack, f"The claim requires at most {case.at_most:g}")
    minimum = case.at_least if case.reaches is None else round(case.reaches - case.within, 6)
    assert minimum is not None, case.name
    slack = lead(values, [minimum] * len(values), is_paired=True)
    return _decide(slack, f"The claim requires at least {minimum:g}")


def _judge_comparison(
    case: Case, values: list[float], against: list[float], is_paired: bool
) -> tuple[Verdict, str]:
    values = [case.scale * value for value in values]
    against = [case.scale * value for value in against]
    if case.ahead_by is not None:
        slack = lead(values, [value + case.ahead_by for value in against], is_paired)
        reason = f"The lead is {fmean(values) - fmean(against):+,.2f}"
        return _decide(slack, f"{reason}, and the claim requires {case.ahead_by:+g}")
    if not any(values + against):
        return Verdict.NOT_REPRODUCED, "Both are 0."
    min_ratio = case.times or MIN_RATIO
    slack = lead(values, [min_ratio * value for value in against], is_paired)
    reason = "The baseline is 0"
    if any(against):
        reason = f"The ratio is {fmean(values) / fmean(against):.2f}"
    return _decide(slack, f"{reason}, and the claim requires {min_ratio:g}")


def _decide(slack: Lead, reason: str) -> tuple[Verdict, str]:
    """Apply a one-sided t-test to `slack`, the amount by which the mean clears the bound."""
    margin = slack.one_sided_margin
    if margin is None:
        return Verdict.UNDECIDED, f"{reason}. One seed is too few for a test."
    if slack.mean >= margin:
        return Verdict.REPRODUCED, f"{reason}."
    if slack.mean < -margin:
        return Verdict.NOT_REPRODUCED, f"{reason}."
    return Verdict.UNDECIDED, f"{reason}. The variance over seeds is too high to decide."


def _measure(case: Case, row: Row) -> float:
    """Sum the case's columns. A time per epoch is in milliseconds."""
    total = sum(float(row[column]) for column in case.columns)
    return 1000 * total / int(row["epochs"]) if case.per_epoch else total


def _format_measurement(case: Case, values: list[float]) -> str:
    stats = summarise(values)
    if case.is_fraction:
        return percent(stats)
    unit = " s" if case.column.endswith("seconds") else ""
    return stats.format(format_number) + (" ms per epoch" if case.per_epoch else unit)


def write_ledger(root: Path) -> None:
    """Write reports/index.html under `root`: the list of studies, and the claims' verdicts."""
    # With the lock, the last report to write the ledger sees all others.
    with locking_folder((root / LEDGER).parent):
        studies = []
        for path in sorted((root / MANIFESTS).glob("*.json")):
            # Snakemake removes a study's files to remake them. That job rewrites the ledger.
            with suppress(FileNotFoundError):
                rows = read_rows(root / RESULTS.format(study=path.stem))
                studies.append((read_manifest(path), rows))
        # A user's study may have the name of a shipped one.
        by_study = {manifest.study: rows for manifest, rows in studies if manifest.file is None}
        judged = judge_all(by_study)
        has_results = any(finding.measurement for _, findings in judged for finding in findings)
        html = render(
            "ledger.html",
            studies=studies,
            judged=judged if has_results else [],
            tally=tally(judged),
            tolerance=TOLERANCE,
            min_ratio=MIN_RATIO,
        )
        write_text(root / LEDGER, html)


def read_rows(path: Path) -> list[Row]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))
