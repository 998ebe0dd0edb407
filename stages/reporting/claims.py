"""The papers' claims, each judged on the rows of a shipped study's results.csv."""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import yaml

from ..settings.strict import Strict
from ..study.selector import Selector
from .statistics import Lead, are_paired, lead, spread_of
from .words import AMOUNTS, figure, percent

# The planner reruns the report when this file changes.
READS = "claims.yaml"
# The points by which a score may fall short of the published one: about two deviations over seeds.
TOLERANCE = 1.5
# To beat a rival is to have at least this many times its figure. No number of seeds could tell a
# lead of nothing from a lead of next to nothing.
BEATS = 1.01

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
    def is_share(self) -> bool:
        """Whether the column is a fraction, which claims.yaml and the page give in per cent."""
        if self.column.startswith("test"):
            return self.column.removeprefix("test_") not in AMOUNTS
        return self.column == "empty_rows"

    @property
    def scale(self) -> int:
        return 100 if self.is_share else 1


class Claim(Strict):
    """What a paper claims, and the cases that test it."""

    topic: str
    claim: str
    source: str
    protocol: str
    cases: list[Case]


class Finding(NamedTuple):
    """`measured` is our figure with its spread, and `reason` what the verdict follows from."""

    verdict: Verdict
    reason: str
    measured: str = ""
    seeds: int = 0

    @property
    def falls_short(self) -> bool:
        return self.verdict in (Verdict.NOT_REPRODUCED, Verdict.UNDECIDED)


Judged = list[tuple[Claim, list[Finding]]]


@cache
def claims() -> list[Claim]:
    """The claims in claims.yaml. A case takes the keys that it lacks from its claim's `shared`."""
    listed = yaml.safe_load(Path(__file__).with_name(READS).read_bytes())
    for claim in listed:
        shared = claim.pop("shared", {})
        claim["cases"] = [shared | case for case in claim["cases"]]
    return list(map(Claim.model_validate, listed))


def judge_all(studies: Mapping[str, Sequence[Row]]) -> Judged:
    """Every claim, with a finding for each of its cases."""
    return [(claim, [judge(case, studies) for case in claim.cases]) for claim in claims()]


def tally(judged: Judged) -> dict[Verdict, int]:
    """How many cases have each verdict."""
    verdicts = [finding.verdict for _, findings in judged for finding in findings]
    return {verdict: verdicts.count(verdict) for verdict in Verdict}


def judge(case: Case, studies: Mapping[str, Sequence[Row]]) -> Finding:
    """The verdict on a case, given the rows of each study's results.csv by its name."""
    if case.needs:
        return Finding(Verdict.NOT_TESTABLE, f"It needs {case.needs}.")
    if case.study not in studies:
        return Finding(Verdict.NOT_TESTABLE, f"The study {case.study} has not been run here.")
    ours = _rows(case, case.of, studies[case.study])
    others = [_rows(case, selector, studies[case.study]) for selector in case.against]
    if not (ours and all(others)) or len(set(map(len, others))) > 1:
        return Finding(Verdict.NOT_TESTABLE, "A run that it needs is missing, or has diverged.")

    values = [_value(case, row) for row in ours]
    measured = _shown(case, values)
    if not others:
        verdict, reason = _judge_bound(case, values)
        return Finding(verdict, reason, measured, len(values))

    # Several configurations to compare with count as their mean, seed by seed.
    against = [fmean(_value(case, row) for row in rows) for rows in zip(*others, strict=True)]
    paired = are_paired(_splits(ours), _splits(others[0]))
    verdict, reason = _judge_comparison(case, values, against, paired)
    measured += f" against {_shown(case, against)}"
    return Finding(verdict, reason, measured, min(len(values), len(against)))


def _rows(case: Case, selector: Selector, results: Sequence[Row]) -> list[Row]:
    """The finished seeds of a configuration. Those of an earlier version may lack a column."""
    return [
        row
        for row in results
        if row["dataset"] == case.dataset
        and row["status"] == "ok"
        and all(row.get(column) for column in case.columns)
        and selector.matches(row)
    ]


def _splits(rows: list[Row]) -> list[int]:
    return [int(row["split"]) for row in rows]


def _judge_bound(case: Case, values: list[float]) -> tuple[Verdict, str]:
    """The verdict on a case that sets a bound on the mean, and the reason in words."""
    values = [case.scale * value for value in values]
    if case.at_most is not None:
        room = lead([case.at_most] * len(values), values, paired=True)
        return _decided(room, f"It takes {case.at_most:g} or less")
    least = case.at_least if case.reaches is None else round(case.reaches - case.within, 6)
    assert least is not None, case.name
    room = lead(values, [least] * len(values), paired=True)
    return _decided(room, f"It takes {least:g} or more")


def _judge_comparison(
    case: Case, values: list[float], against: list[float], paired: bool
) -> tuple[Verdict, str]:
    """The verdict on a case that compares configurations, and the reason in words."""
    values = [case.scale * value for value in values]
    against = [case.scale * value for value in against]
    if case.ahead_by is not None:
        room = lead(values, [value + case.ahead_by for value in against], paired)
        said = f"The lead is {fmean(values) - fmean(against):+,.2f}"
        return _decided(room, f"{said}, and it takes {case.ahead_by:+g}")
    if not any(values + against):
        return Verdict.NOT_REPRODUCED, "Both are 0."
    times = case.times or BEATS
    room = lead(values, [times * value for value in against], paired)
    said = (
        f"That is {fmean(values) / fmean(against):.2f} times" if any(against) else "The rival has 0"
    )
    return _decided(room, f"{said}, and it takes {times:g}")


def _decided(room: Lead, said: str) -> tuple[Verdict, str]:
    """`room` is by how much the case is met. Either verdict takes evidence."""
    margin = room.one_sided_margin
    if margin is None:
        return Verdict.UNDECIDED, f"{said}. One seed cannot tell that from chance."
    if room.mean >= margin:
        return Verdict.REPRODUCED, f"{said}."
    if room.mean < -margin:
        return Verdict.NOT_REPRODUCED, f"{said}."
    return Verdict.UNDECIDED, f"{said}. The seeds differ too much to tell."


def _value(case: Case, row: Row) -> float:
    """The sum of the case's columns, in milliseconds if it is per epoch."""
    total = sum(float(row[column]) for column in case.columns)
    return 1000 * total / int(row["epochs"]) if case.per_epoch else total


def _shown(case: Case, values: list[float]) -> str:
    spread = spread_of(values)
    if case.is_share:
        return percent(spread)
    deviation = "" if spread.deviation is None else f" ± {figure(spread.deviation)}"
    unit = " s" if case.column.endswith("seconds") else ""
    if case.per_epoch:
        unit = " ms an epoch"
    return figure(spread.mean) + deviation + unit
