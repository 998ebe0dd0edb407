"""Windowed aggregates of linked rows as of each example's timestamp: counts, recency and means."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...ops.cpu.jit import kernel
from ...sampling.timeline import Timeline

# The values of this many rows are in memory at once, unless a single owner has more.
CHUNK_ROWS = 1_000_000
# `memberships` covers at most this many rows in all, the latest of each range.
MAX_MEMBERS = 2**21


class Detail(NamedTuple):
    """The ranges of rows that a summary aggregates over, besides all earlier rows."""

    windows: Sequence[float]  # lengths of time
    latest: Sequence[int]  # numbers of most recent rows
    totals: bool  # whether amounts get sums and extremes as well as means


class Summary:
    """Aggregates of the rows linked to k parent rows, the `owners`, before each one's cut-off."""

    def __init__(
        self, timeline: Timeline, owners: np.ndarray, cutoffs: np.ndarray, detail: Detail
    ) -> None:
        self._timeline = timeline
        self._cutoffs = cutoffs
        self._detail = detail
        self.is_timed = bool(detail.latest)
        self._starts, self._stops = timeline.before(owners, cutoffs)
        by_window = [timeline.before(owners, cutoffs - window)[1] for window in detail.windows]
        by_latest = [np.maximum(self._starts, self._stops - n_rows) for n_rows in detail.latest]
        # (k, ranges): the start of each range. The first `_n_windows` are time windows.
        self._range_starts = np.column_stack([self._starts, *by_window, *by_latest])
        self._n_windows = 1 + len(by_window)

    def last_rows(self) -> np.ndarray:
        """Return the latest row of each owner, or −1 if it has none: (k,)."""
        return self._take(self._timeline.rows, self._stops - 1, -1)

    def counts(self) -> np.ndarray:
        """Return the row count of each window, then the ages at which the other ranges begin."""
        columns = [self._stops[:, None] - self._range_starts[:, : self._n_windows]]
        if self.is_timed:
            for starts in (self._starts, *self._range_starts[:, self._n_windows :].T):
                columns.append(self._cutoffs - self._take(self._timeline.times, starts, np.nan))
        return np.column_stack(columns)

    def memberships(self) -> Iterator[tuple[sparse.csr_array, np.ndarray]]:
        """For every other range, yield m rows and the (k, m) indicators of each owner's rows."""
        for starts in self._range_starts.T[::2]:
            sizes = np.minimum(self._stops - starts, MAX_MEMBERS // len(starts))
            indptr = np.r_[0, sizes.cumsum()]
            positions = np.arange(indptr[-1]) + np.repeat(self._stops - indptr[1:], sizes)
            is_member = np.zeros(len(self._timeline.rows), bool)
            is_member[positions] = True
            columns = (is_member.cumsum() - 1)[positions]
            rows = self._timeline.rows[is_member]
            ones = np.ones(len(columns), np.float32)
            yield sparse.csr_array((ones, columns, indptr), (len(sizes), len(rows))), rows

    def aggregates(
        self, read: Callable[[np.ndarray], np.ndarray], is_amount: np.ndarray
    ) -> list[np.ndarray]:
        """Return an (examples, columns) block for each of the c features.

        `read` maps m rows to (c, m) values. A block has the mean over each range, followed by any
        sums and extremes.
        """
        n_ranges = self._range_starts.shape[1]
        has_totals = is_amount & self._detail.totals
        widths = n_ranges + has_totals * (self._n_windows + 2)  # sums, minimum and maximum
        blocks = [np.full((len(self._stops), width), np.nan, np.float32) for width in widths]
        for indptr, queries in self._chunks() if blocks else ():
            first = indptr[0]
            values = read(self._timeline.rows[first : indptr[-1]])
            indptr = indptr - first
            starts, range_starts, stops = (
                x[queries] - first for x in (self._starts, self._range_starts, self._stops)
            )
            for block, column, with_totals in zip(blocks, values, has_totals, strict=True):
                sums, counts = _window_sums(indptr, column, starts, range_starts, stops)
                parts = [sums / np.where(counts > 0, counts, np.nan)]
                if with_totals:
                    parts.append(sums[:, : self._n_windows])
                    parts.append(_window_extremes(indptr, column, starts, stops))
                block[queries] = np.hstack(parts)
        return blocks

    def _chunks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield a slice of the timeline's `indptr`, and the queries with visible rows in it."""
        indptr = self._timeline.indptr
        queries = np.flatnonzero(self._stops > self._starts)
        queries = queries[self._starts[queries].argsort(kind="stable")]
        starts = self._starts[queries]
        owners = indptr.searchsorted(np.arange(0, indptr[-1], CHUNK_ROWS))
        for first, last in pairwise(np.unique(np.r_[owners, len(indptr) - 1])):
            low, high = starts.searchsorted(indptr[[first, last]])
            if high > low:
                yield indptr[first : last + 1], queries[low:high]

    def _take(self, values: np.ndarray, indices: np.ndarray, default: float) -> np.ndarray:
        result = np.full(len(indices), default, values.dtype)
        has_rows = self._stops > self._starts
        result[has_rows] = values[indices[has_rows]]
        return result


@kernel
def _window_sums(
    indptr: np.ndarray, values: np.ndarray, starts: np.ndarray, cuts: np.ndarray, stops: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (k, w) sums and counts of values[cuts[q, j] : stops[q]], ignoring NaN.

    There are k queries with w windows each. `starts` (k,) is the first row of each query's owner.
    Prefix sums restart for each owner, so that not even rounding depends on other or later rows.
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
def _window_extremes(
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
