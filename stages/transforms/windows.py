"""Windowed sums and extremes over time-sorted rows, grouped by owner in CSR form.

Prefix sums restart for each owner, so that not even rounding depends on other or later rows.
"""

import numpy as np

from ..ops.cpu.jit import kernel


@kernel
def window_sums(
    indptr: np.ndarray, values: np.ndarray, starts: np.ndarray, cuts: np.ndarray, stops: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (k, w) sums and counts of values[cuts[q, j] : stops[q]], ignoring NaN.

    There are k queries with w windows each. `starts` (k,) is the first row of each query's owner.
    """
    cumsum = np.empty(len(values), np.float64)
    cumcount = np.empty(len(values), np.int32)
    for owner in range(len(indptr) - 1):
        total = 0.0
        count = 0
        for row in range(indptr[owner], indptr[owner + 1]):
            if not np.isnan(values[row]):
                total += values[row]
                count += 1
            cumsum[row] = total
            cumcount[row] = count
    sums = np.zeros(cuts.shape, np.float32)
    counts = np.zeros(cuts.shape, np.float32)
    for query, stop in enumerate(stops):
        for window, cut in enumerate(cuts[query]):
            if cut < stop:
                is_all = cut == starts[query]
                sums[query, window] = cumsum[stop - 1] - (0.0 if is_all else cumsum[cut - 1])
                counts[query, window] = cumcount[stop - 1] - (0 if is_all else cumcount[cut - 1])
    return sums, counts


@kernel
def extremes(
    indptr: np.ndarray, values: np.ndarray, starts: np.ndarray, stops: np.ndarray
) -> np.ndarray:
    """Return the minimum and maximum of values[starts[q] : stops[q]], (k, 2), or NaN if empty."""
    running = np.empty((len(values), 2), np.float32)
    for owner in range(len(indptr) - 1):
        minimum = maximum = np.float32(np.nan)
        for row in range(indptr[owner], indptr[owner + 1]):
            minimum = running[row, 0] = np.fmin(minimum, values[row])
            maximum = running[row, 1] = np.fmax(maximum, values[row])
    result = np.full((len(stops), 2), np.nan, np.float32)
    for query, stop in enumerate(stops):
        if stop > starts[query]:
            result[query] = running[stop - 1]
    return result
