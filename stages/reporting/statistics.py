"""Means, confidence intervals and t-tests over seeds."""

from collections.abc import Callable, Sequence
from math import nan, sqrt
from statistics import fmean, stdev, variance
from typing import NamedTuple

CONFIDENCE = 0.95
# The number of standard errors in a margin of about 95 %.
Z_VALUE = 2


class SeedStats(NamedTuple):
    """The mean over seeds, and the sample standard deviation if there are several."""

    mean: float
    std: float | None
    seeds: int

    @property
    def margin(self) -> float | None:
        """The half-width of Student's t confidence interval for the mean."""
        if self.std is None:
            return None
        return _t_quantile(self.seeds - 1) * self.std / sqrt(self.seeds)

    def format(self, number: Callable[[float], str]) -> str:
        """Write the mean ± the standard deviation, with a function that formats each."""
        return " ± ".join(number(value) for value in (self.mean, self.std) if value is not None)


class Lead(NamedTuple):
    """A difference of means, with its standard error unless there is only one seed."""

    mean: float
    error: float | None = None
    dof: float = 1

    @property
    def margin(self) -> float | None:
        """The half-width of the two-sided confidence interval."""
        return None if self.error is None else _t_quantile(self.dof) * self.error

    @property
    def one_sided_margin(self) -> float | None:
        """The distance from the mean to the one-sided confidence bound."""
        return None if self.error is None else _t_quantile(self.dof, CONFIDENCE) * self.error

    @property
    def is_significant(self) -> bool:
        """True if the confidence interval lies above 0."""
        return self.margin is not None and self.mean > self.margin

    @property
    def is_tie(self) -> bool:
        """True within two standard errors of 0. A lead can be neither a tie nor significant."""
        return self.error is not None and abs(self.mean) <= Z_VALUE * self.error + 1e-9


def summarise(values: Sequence[float]) -> SeedStats:
    """Summarise the values. The mean is NaN if there are none."""
    mean = fmean(values) if values else nan
    std = stdev(values) if len(values) > 1 else None
    return SeedStats(mean, std, len(values))


def lead(ahead: Sequence[float], behind: Sequence[float], paired: bool) -> Lead:
    """Compare two samples' means by a paired t-test, or else by Welch's t-test."""
    difference = fmean(ahead) - fmean(behind)
    if min(len(ahead), len(behind)) < 2:
        return Lead(difference)
    if paired:
        differences = [a - b for a, b in zip(ahead, behind, strict=True)]
        return Lead(difference, stdev(differences) / sqrt(len(ahead)), len(ahead) - 1)
    first = variance(ahead) / len(ahead)
    second = variance(behind) / len(behind)
    if first + second == 0:
        return Lead(difference, 0.0)
    dof = (first + second) ** 2 / (first**2 / (len(ahead) - 1) + second**2 / (len(behind) - 1))
    return Lead(difference, sqrt(first + second), dof)


def are_paired(splits: Sequence[int], others: Sequence[int]) -> bool:
    """Check whether two configurations ran on the same splits, and on more than one."""
    return list(splits) == list(others) and len(set(splits)) > 1


def _t_quantile(dof: float, probability: float = (1 + CONFIDENCE) / 2) -> float:
    from scipy.special import stdtrit  # slow to import, and `fit` does not need it

    return float(stdtrit(dof, probability))
