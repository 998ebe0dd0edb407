"""Supervised feature selection, for a model that cannot read all of its candidate features.

In every function, `y` holds the (k, c) encoded labels of k training examples.
"""

import numpy as np

from ..graph.record import FeatureMatrix
from ..ops.cpu.jit import kernel

SAMPLE_SIZE = 8192
# Among features that are all noise, about one table in a thousand has a relevance above this.
SIGNIFICANT = 12.0
N_QUANTILES = 7
N_BINS = 2 * N_QUANTILES + 2  # between the quantiles, at each one, and missing
# `rank_columns` fits this many columns in turn, to at most this many outputs.
N_STAGES = 12
MAX_OUTPUTS = 4


def label_sample(y: np.ndarray) -> np.ndarray:
    """Return the sorted indices of a sample in which rare labels are over-represented."""
    deviations = np.square(y - y.mean(axis=0)).sum(axis=1)
    keys = np.random.default_rng(0).exponential(size=len(y)) / (
        1e-9 + deviations.mean() + deviations
    )
    return np.sort(np.argsort(keys)[:SAMPLE_SIZE])


def relevance(x: FeatureMatrix, y: np.ndarray) -> np.ndarray:
    """Test each of the (k, f) features, and its square, for a correlation r with any output.

    Returns the (f,) largest k r², less 2 log(f c), which is the largest that noise typically gives.
    """
    y = _standardised(y).astype(np.float32)
    statistics = []
    for values in (x, x * x):
        sums = np.asarray(values.sum(axis=0, dtype=np.float64))
        squares = np.asarray((values * values).sum(axis=0, dtype=np.float64))
        variation = squares - sums**2 / len(y)
        is_constant = variation <= 1e-5 * squares
        statistics.append(
            np.square(values.T @ y).max(axis=1) / np.where(is_constant, np.inf, variation)
        )
    return np.maximum(*statistics) - 2 * np.log(max(1, x.shape[1] * y.shape[1]))


def most_relevant(relevances: np.ndarray, limit: int) -> np.ndarray:
    """Return the indices of up to `limit` significant relevances, the largest first."""
    order = np.argsort(-relevances, kind="stable")[:limit]
    return order[relevances[order] > SIGNIFICANT]


def linear_residuals(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the part of y that a ridge regression on (k, f) features leaves unexplained."""
    x, y = _standardised(x.astype(np.float64)), y - y.mean(axis=0)
    return y - x @ np.linalg.solve(x.T @ x + x.shape[1] * np.eye(x.shape[1]), x.T @ y)


def quantile_bins(x: np.ndarray) -> np.ndarray:
    """Discretise (k, f) values as (f, k) uint8 bins. The value of a quantile has its own bin."""
    columns = np.ascontiguousarray(x.T)
    is_missing = np.isnan(columns)
    fractions = np.arange(1, N_QUANTILES + 1) / (N_QUANTILES + 1)
    positions = (np.outer((~is_missing).sum(axis=1), fractions)).astype(int)
    bins = is_missing * np.uint8(N_BINS - 1)
    for quantile in np.take_along_axis(np.sort(columns), positions, 1).T[:, :, None]:
        bins += columns > quantile
        bins += columns >= quantile
    return bins


def rank_columns(bins: np.ndarray, y: np.ndarray, tiebreak: np.ndarray) -> np.ndarray:
    """Order f binned columns from the most useful to the least. Their given order has no effect.

    Each stage ranks the columns by the variance of the residuals that they explain, and then fits
    the best one. A column gets its best rank, so many copies of one signal do not hide another.
    """
    if y.shape[1] > MAX_OUTPUTS:
        y = y @ np.random.default_rng(0).normal(size=(y.shape[1], MAX_OUTPUTS))
    residuals = _standardised(y)
    best_ranks = np.full(len(bins), np.inf)
    for stage in range(N_STAGES):
        statistics = _explained_variation(bins, residuals)
        order = np.lexsort([tiebreak, -statistics])
        if stage and statistics[order[0]] < SIGNIFICANT + 2 * np.log(len(bins)):
            break
        best_ranks[order] = np.minimum(best_ranks[order], stage + N_STAGES * np.arange(len(bins)))
        best = bins[order[0]]
        sums = np.column_stack([np.bincount(best, column) for column in residuals.T])
        residuals = _standardised(residuals - sums[best] / np.bincount(best)[best, None])
    return best_ranks.argsort()


def _standardised(y: np.ndarray) -> np.ndarray:
    deviations = y.std(axis=0)
    return (y - y.mean(axis=0)) / np.where(deviations > 1e-9, deviations, np.inf)


@kernel
def _explained_variation(bins: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return each column's χ² statistic less its degrees of freedom, for the best output."""
    statistics = np.full(len(bins), -np.inf)
    for column, codes in enumerate(bins):
        counts = np.zeros(N_BINS)
        sums = np.zeros((y.shape[1], N_BINS))
        for row, code in enumerate(codes):
            counts[code] += 1
            for output in range(y.shape[1]):
                sums[output, code] += y[row, output]
        for totals in sums:
            statistic = 1.0
            for code in range(N_BINS):
                if counts[code]:
                    statistic += totals[code] ** 2 / counts[code] - 1
            statistics[column] = max(statistics[column], statistic)
    return statistics
