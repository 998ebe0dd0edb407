"""The rank statistics that the tests of the audit share."""

import numpy as np

# A test needs at least this many independent rows.
MIN_ROWS = 30
# Evidence must be this many standard errors strong, because many columns are tested.
MIN_Z_SCORE = 4.5
MAX_BINS = 32


def ranks(values: np.ndarray) -> np.ndarray:
    """Return the standardised ranks of (n,) values. Ties share a rank, and NaN ranks last."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return standardised((counts.cumsum() - counts / 2)[inverse])


def standardised(x: np.ndarray) -> np.ndarray:
    """Scale each column to mean 0 and variance 1. A constant column becomes 0."""
    deviation = x.std(axis=0)
    return (x - x.mean(axis=0)) / np.where(deviation > 1e-9, deviation, np.inf)


def partial_correlations(x: np.ndarray, y: np.ndarray, controls: list[np.ndarray]) -> np.ndarray:
    """Correlate each column of x (n, k) with y (n,), after regressing out the controls."""
    design = np.column_stack([np.ones(len(y)), *controls])
    both = np.column_stack([x, y])
    residuals = standardised(both - design @ np.linalg.lstsq(design, both)[0])
    return residuals[:, -1] @ residuals[:, :-1] / len(y)


def residual_squares(y: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Return terms whose mean estimates Var(y | x), from successive differences (von Neumann)."""
    return np.diff(y[x.argsort(kind="stable")]) ** 2 / 2


def quantile_bins(values: np.ndarray, n_bins: int) -> np.ndarray:
    """Number the quantile bins of (n,) values. NaN and each frequent value get their own bin."""
    distinct, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    is_alone = np.isnan(distinct) | (counts * n_bins >= len(values))
    quantiles = (counts.cumsum() - counts) * n_bins // len(values)
    starts_bin = is_alone | np.r_[False, is_alone[:-1] | (np.diff(quantiles) > 0)]
    return starts_bin.cumsum()[inverse]


def cross_fitted_means(bins: np.ndarray, y: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Predict y (n, k) by the mean of its bin in the other folds. No group spans two folds."""
    folds = np.unique(groups, return_inverse=True)[1] % 5
    sums = np.zeros((5, bins.max() + 1, y.shape[1] + 1))
    np.add.at(sums, (folds, bins), np.column_stack([y, np.ones(len(y))]))
    others = sums.sum(axis=0)[bins] - sums[folds, bins]
    return (others[:, :-1] + 0.1 * y.mean(axis=0)) / (others[:, -1:] + 0.1)


def explained_variance(y: np.ndarray, predicted: np.ndarray) -> float:
    """Return R², pooled over the columns of y."""
    total = y.var(axis=0).sum()
    return float(1 - ((y - predicted) ** 2).mean(axis=0).sum() / total) if total else 0.0


def is_significant(correlation: float, n_rows: float) -> bool:
    return bool(n_rows >= MIN_ROWS and correlation * n_rows**0.5 >= MIN_Z_SCORE)
