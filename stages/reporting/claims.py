"""The papers' claims, each judged on the rows of a shipped study's results.csv."""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import yaml

from graphmill.reporting.statistics import are_paired, lead, spread_of
from graphmill.reporting.words import COUNTS, figure, percent
from graphmill.settings.strict import Strict
from graphmill.study.selector import Selector

READS = "claims.yaml"
# The points by which a score may fall short of the published one: about two deviations over seeds.
TOLERANCE = 1.5

Row = Mapping[str, str]


class Verdict(StrEnum):
    REPRODUCED = "reproduced"
    NOT_REPRODUCED = "not reproduced"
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

    @property
    def columns(self) -> list[str]:
        return self.column.split(" + ")

    @property
    def is_share(self) -> bool:
        column = self.column.removeprefix("test_")
        return column == "empty_rows" or (self.column.startswith("test") and column not in COUNTS)


class Claim(Strict):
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


@cache
def claims() -> list[Claim]:
    """The claims in claims.yaml. A case takes the keys that it lacks from its claim's `shared`."""
    listed = yaml.safe_load(Path(__file__).with_name(READS).read_bytes())
    for claim in listed:
        shared = claim.pop("shared", {})
        claim["cases"] = [shared | case for case in claim["cases"]]
    return list(map(Claim.model_validate, listed))


def judge(case: Case, studies: Mapping[str, Sequence[Row]]) -> Finding:
    """The verdict on a case, given the rows of each study's results.csv by its name."""
    if case.needs:
        return Finding(Verdict.NOT_TESTABLE, f"It needs {case.needs}.")
    if case.study not in studies:
        return Finding(Verdict.NOT_TESTABLE, f"The study {case.study} has not been run here.")
    # The results of an earlier version may lack a column.
    rows = [row for row in studies[case.study] if all(map(row.get, case.columns))]
    rows = [row for row in rows if row["dataset"] == case.dataset and row["status"] == "ok"]
    sides = [list(filter(selector.matches, rows)) for selector in (case.of, *case.against)]
    ours, *rivals = sides
    if not all(sides) or any(len(rival) != len(rivals[0]) for rival in rivals):
        return Finding(Verdict.NOT_TESTABLE, "A run that it needs is missing, or has diverged.")
    values, *others = ([_value(case, row) for row in side] for side in sides)
    rival = list(map(fmean, zip(*others, strict=True)))
    splits = [[int(row["split"]) for row in side] for side in sides]
    holds, reason = _test(case, values, rival, are_paired(splits[0], splits[-1]))
    verdicts = {True: Verdict.REPRODUCED, False: Verdict.NOT_REPRODUCED, None: Verdict.NOT_TESTABLE}
    measured = " against ".join(_shown(case, side) for side in (values, rival) if side)
    return Finding(verdicts[holds], reason, measured, min(map(len, [ours, *rivals])))


def _test(
    case: Case, values: list[float], rival: list[float], paired: bool
) -> tuple[bool | None, str]:
    """Whether the case holds, or None if the seeds cannot tell, and the reason in words."""
    scale = 100 if case.is_share else 1
    mean = scale * fmean(values)
    if case.reaches is not None:
        least = case.reaches - case.within
        return mean >= least, f"It takes {least:.1f} or more."
    if case.at_least is not None:
        return mean >= case.at_least, f"It takes {case.at_least:g} or more."
    if case.at_most is not None:
        return mean <= case.at_most, f"It takes {case.at_most:g} or less."
    if case.times is not None:
        ratio = fmean(values) / fmean(rival)
        return ratio >= case.times, f"That is {ratio:.2f} times, and it takes {case.times:g}."
    gap = lead(values, rival, paired)
    said = f"The lead is {scale * gap.mean:+,.2f}"
    if case.ahead_by is not None:
        return scale * gap.mean >= case.ahead_by, f"{said}, and it takes {case.ahead_by:+g}."
    if gap.margin is None:
        return None, f"{said}, and one seed cannot tell that from chance."
    said += f" ± {scale * gap.margin:,.2f}"
    if gap.mean > 0 and not (gap.clear or gap.level):
        return None, f"{said}. That is likely, and more seeds would tell."
    if abs(gap.mean) <= gap.margin:
        said += ", which chance could explain"
    return gap.clear, f"{said}."


def _value(case: Case, row: Row) -> float:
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
