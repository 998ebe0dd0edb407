"""Sums over stretches of timelines.

Each owner's running total begins anew, so not even its rounding depends on another owner's rows or
on later ones.
"""

import numpy as np

from ..ops.cpu.jit import kernel


@kernel
def window_sums(
    indptr: np.ndarray, values: np.ndarray, starts: np.ndarray, cuts: np.ndarray, stops: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The (k, w) sums of values[cuts[q, j] : stops[q]] less any NaN, and how many each has.

    `starts` (k,) is where the list of each query's owner begins.
    """
    totals = np.empty(len(values), np.float64)
    known = np.empty(len(values), np.int32)
    for owner in range(len(indptr) - 1):
        total = 0.0
        count = 0
        for entry in range(indptr[owner], indptr[owner + 1]):
            if not np.isnan(values[entry]):
                total += values[entry]
                count += 1
            totals[entry] = total
            known[entry] = count
    sums = np.zeros(cuts.shape, np.float32)
    counts = np.zeros(cuts.shape, np.float32)
    for query, stop in enumerate(stops):
        for window, cut in enumerate(cuts[query]):
            if cut < stop:
                whole = cut == starts[query]
                sums[query, window] = totals[stop - 1] - (0.0 if whole else totals[cut - 1])
                counts[query, window] = known[stop - 1] - (0 if whole else known[cut - 1])
    return sums, counts


@kernel
def extremes(
    indptr: np.ndarray, values: np.ndarray, starts: np.ndarray, stops: np.ndarray
) -> np.ndarray:
    """(k, 2): the least and the largest of values[starts[q] : stops[q]], or NaN."""
    running = np.empty((len(values), 2), np.float32)
    for owner in range(len(indptr) - 1):
        least = largest = np.float32(np.nan)
        for entry in range(indptr[owner], indptr[owner + 1]):
            least = running[entry, 0] = np.fmin(least, values[entry])
            largest = running[entry, 1] = np.fmax(largest, values[entry])
    found = np.full((len(stops), 2), np.nan, np.float32)
    for query, stop in enumerate(stops):
        if stop > starts[query]:
            found[query] = running[stop - 1]
    return found
