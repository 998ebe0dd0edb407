"""What a few seeds say about a figure, and about the lead of one configuration over another."""

from collections.abc import Sequence
from math import nan, sqrt
from statistics import fmean, stdev, variance
from typing import NamedTuple

CONFIDENCE = 0.95
STANDARD_ERRORS = 2


class Spread(NamedTuple):
    """The mean over seeds, and the sample standard deviation if there are several."""

    mean: float
    deviation: float | None
    seeds: int

    @property
    def margin(self) -> float | None:
        """Half the width of Student's confidence interval for the mean."""
        if self.deviation is None:
            return None
        return _t_quantile(self.seeds - 1) * self.deviation / sqrt(self.seeds)


class Lead(NamedTuple):
    """A difference of means, with its standard error and degrees of freedom if seeds allow."""

    mean: float
    error: float | None = None
    freedom: float = 1

    @property
    def margin(self) -> float | None:
        """Half the width of its confidence interval."""
        return None if self.error is None else _t_quantile(self.freedom) * self.error

    @property
    def one_sided_margin(self) -> float | None:
        """How far the true lead may lie from the mean in one given direction."""
        if self.error is None:
            return None
        return _t_quantile(self.freedom, CONFIDENCE) * self.error

    @property
    def clear(self) -> bool:
        """Whether the confidence interval lies above 0."""
        return self.margin is not None and self.mean > self.margin

    @property
    def level(self) -> bool:
        """Whether it is within two standard errors of 0. It may be neither this nor `clear`."""
        return self.error is not None and abs(self.mean) <= STANDARD_ERRORS * self.error + 1e-9


def spread_of(values: Sequence[float]) -> Spread:
    """The mean of no values is NaN."""
    mean = fmean(values) if values else nan
    deviation = stdev(values) if len(values) > 1 else None
    return Spread(mean, deviation, len(values))


def lead(ahead: Sequence[float], behind: Sequence[float], paired: bool) -> Lead:
    """The lead of one sample over another, by a paired t-test or else by Welch's."""
    difference = fmean(ahead) - fmean(behind)
    if min(len(ahead), len(behind)) < 2:
        return Lead(difference)
    if paired:
        differences = [a - b for a, b in zip(ahead, behind, strict=True)]
        return Lead(difference, stdev(differences) / sqrt(len(ahead)), len(ahead) - 1)
    of_ahead = variance(ahead) / len(ahead)
    of_behind = variance(behind) / len(behind)
    total = of_ahead + of_behind
    if total == 0:
        return Lead(difference, 0.0)
    freedom = total**2 / (of_ahead**2 / (len(ahead) - 1) + of_behind**2 / (len(behind) - 1))
    return Lead(difference, sqrt(total), freedom)


def are_paired(splits: Sequence[int], others: Sequence[int]) -> bool:
    """Whether the finished seeds of two configurations used the same several splits."""
    return list(splits) == list(others) and len(set(splits)) > 1


def _t_quantile(freedom: float, probability: float = (1 + CONFIDENCE) / 2) -> float:
    from scipy.special import stdtrit  # slow to import, and `fit` does not need it

    return float(stdtrit(freedom, probability))
