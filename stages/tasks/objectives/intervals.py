"""Split conformal intervals of a regression, with normalised scores (Lei et al. 2018).

An interval is ŷ ± q · σ(ŷ, degree). The scale σ is fitted on validation errors. The quantile q is
the ⌈(n + 1) · coverage⌉-th smallest score |y − ŷ| / σ of n other examples, which chose nothing. It
is infinite if there are too few of those.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from .calibration import by_band, degree_bands

DEFAULT_COVERAGE = 0.9
# A model stores at most this many scores, which limits the coverage.
MAX_SCORES = 999
MAX_COVERAGE = MAX_SCORES / (MAX_SCORES + 1)
MAX_BINS = 8
MIN_BIN_SIZE = 40
# A mean error is shrunk towards the overall mean, as if that had been seen this many more times.
PRIOR_EXAMPLES = 10
# An extreme label is a natural bound if this fraction of the labels, and two at least, equal it.
MIN_FRACTION_AT_BOUND = 0.02


@dataclass(frozen=True)
class Intervals:
    """The intervals around a model's values ŷ, which are logarithms if its labels are.

    knots, scales: σ as a piecewise linear function of ŷ
    by_degree:     a factor of σ for each band of `degree_bands`
    scores:        the conformal scores in ascending order, or evenly spaced ones among them
    minimum, maximum: the label's natural bounds, if it has any
    test_coverage, test_width: the coverage and the median width, unless it is infinite, of 90 %
        intervals for the `n_tested` test examples, each calibrated on other test examples
    """

    knots: list[float]
    scales: list[float]
    by_degree: list[float] = field(default_factory=lambda: [1.0])
    scores: list[float] = field(default_factory=list)
    minimum: float | None = None
    maximum: float | None = None
    n_tested: int = 0
    test_coverage: float | None = None
    test_width: float | None = None

    def scale(self, values: np.ndarray, degrees: np.ndarray | None) -> np.ndarray:
        return np.interp(values, self.knots, self.scales) * by_band(self.by_degree, degrees)

    def around(
        self, values: np.ndarray, degrees: np.ndarray | None, quantile: np.ndarray | float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the (n,) lower and upper ends, for one quantile or one for each value."""
        radii = quantile * self.scale(values, degrees)
        low = -math.inf if self.minimum is None else self.minimum
        high = math.inf if self.maximum is None else self.maximum
        return (values - radii).clip(low, high), (values + radii).clip(low, high)

    def with_degrees(self, values: np.ndarray, errors: np.ndarray, degrees: np.ndarray) -> Self:
        """Fit `by_degree` to (n,) absolute errors. A band without examples is interpolated."""
        bands = degree_bands(degrees)
        counts = np.bincount(bands)
        totals = np.bincount(bands, errors / self.scale(values, None))
        factors = (totals + PRIOR_EXAMPLES) / (counts + PRIOR_EXAMPLES)
        seen = np.flatnonzero(counts)
        return replace(self, by_degree=np.interp(range(len(counts)), seen, factors[seen]).tolist())

    def with_bounds(self, training: np.ndarray, validation: np.ndarray) -> Self:
        """Set the bounds that both sets of labels show: a frequent extreme, or else zero."""

        def frequent_minimum(sign: int) -> float | None:
            least = min((sign * training).min(), (sign * validation).min())
            is_frequent = all(
                (sign * labels == least).sum() >= max(2, MIN_FRACTION_AT_BOUND * len(labels))
                for labels in (training, validation)
            )
            return float(sign * least) if is_frequent else None

        minimum = frequent_minimum(1)
        if minimum is None and min(training.min(), validation.min()) >= 0:
            minimum = 0.0
        return replace(self, minimum=minimum, maximum=frequent_minimum(-1))

    def with_scores(self, scores: np.ndarray, labels: np.ndarray) -> Self:
        """Store the conformal scores, and drop any bound that their examples' labels cross."""
        n_kept = min(len(scores), MAX_SCORES)
        # Ranks are rounded up, so that a kept score's quantile is at least the nominal one.
        ranks = -(np.arange(1, n_kept + 1) * -(len(scores) + 1) // (n_kept + 1))
        low, high = self.minimum, self.maximum
        return replace(
            self,
            scores=np.sort(scores)[ranks - 1].tolist(),
            minimum=None if low is None or (labels < low).any() else low,
            maximum=None if high is None or (labels > high).any() else high,
        )


def fit_scale(values: np.ndarray, errors: np.ndarray, floor: float) -> Intervals:
    """Fit σ(ŷ) ≥ `floor` as the mean absolute error in bins of the (n,) values ŷ."""
    n_bins = int(np.clip(len(values) // MIN_BIN_SIZE, 1, MAX_BINS))
    cuts = np.quantile(values, np.arange(1, n_bins) / n_bins)
    bins = np.unique(cuts.searchsorted(values), return_inverse=True)[1]
    counts = np.bincount(bins)
    knots = np.bincount(bins, values) / counts
    totals = np.bincount(bins, errors)
    # The median keeps one bin of huge errors from widening all the others.
    prior = np.median(totals / counts)
    scales = np.maximum((totals + PRIOR_EXAMPLES * prior) / (counts + PRIOR_EXAMPLES), floor)
    if scales[-1] > scales[0]:
        # Errors that grow with the value go on growing in the tail, beyond the last bin's mean.
        knots, scales = (np.r_[x, 3 * x[-1] - 2 * x[0]] for x in (knots, scales))
    return Intervals(knots.tolist(), scales.tolist())


def conformal_quantile(ascending_scores: Sequence[float] | np.ndarray, coverage: float) -> float:
    # The subtraction keeps a product such as 0.55 · 100 from being rounded up to 56.
    rank = max(1, math.ceil((len(ascending_scores) + 1) * coverage - 1e-9))
    return float(ascending_scores[rank - 1]) if rank <= len(ascending_scores) else math.inf
