"""Windowed aggregates of linked rows as of each example's timestamp: counts, recency and means."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...ops.cpu.jit import kernel
from ...sampling.timeline import Timeline

# The values of this many rows are in memory at once, unless a single owner has more.
CHUNK_ROWS = 1_000_000
# `memberships` covers at most this many rows in all, the latest of each range.
MAX_MEMBERS = 2**21
# An owner with this many rows is a hub. Its running totals may be kept at every `STRIDE`th rank.
HUB_ROWS = 1024
STRIDE = 128
# The running totals of no rows: their sum, count, minimum and maximum.
NO_TOTALS = np.array([0, 0, np.nan, np.nan])

# Maps m rows to the (c, m) values of their features.
Reader = Callable[[np.ndarray], np.ndarray]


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
        self.timeline = timeline
        self._owners = owners
        self._cutoffs = cutoffs
        self._detail = detail
        self.is_timed = bool(detail.latest)
        self._n_windows = 1 + len(detail.windows)
        counts = timeline.counts(owners, cutoffs[:, None] - np.array([0, *detail.windows]))
        self._stops = counts[:, 0]
        # (k, ranges + 1): the rank at which each range starts, and then the one at which all stop.
        self._cuts = np.zeros((len(owners), self._n_windows + len(detail.latest) + 1), np.int64)
        self._cuts[:, 1 : self._n_windows] = counts[:, 1:]
        self._cuts[:, self._n_windows :] = np.maximum(0, counts[:, :1] - [*detail.latest, 0])

    def counts(self) -> np.ndarray:
        """Return the row count of each window, then the ages at which the other ranges begin."""
        counts = self._stops[:, None] - self._cuts[:, : self._n_windows]
        if not self.is_timed:
            return counts
        ranks = self._cuts[:, [0, *range(self._n_windows, self._cuts.shape[1] - 1)]]
        owners = np.where(self._stops > 0, self._owners, -1).repeat(ranks.shape[1])
        times = self.timeline.at(owners, ranks.ravel())[1].reshape(ranks.shape)
        return np.concatenate([counts, self._cutoffs[:, None] - times], axis=1)

    def memberships(self) -> Iterator[tuple[sparse.csr_array, np.ndarray]]:
        """For every other range, yield m rows and the (k, m) indicators of each owner's rows."""
        for starts in self._cuts.T[:-1:2]:
            sizes = np.minimum(self._stops - starts, MAX_MEMBERS // len(starts))
            indptr = np.r_[0, sizes.cumsum()]
            ends = self.timeline.indptr[self._owners] + self._stops
            positions = np.arange(indptr[-1]) + np.repeat(ends - indptr[1:], sizes)
            is_member = np.zeros(len(self.timeline.rows), bool)
            is_member[positions] = True
            columns = (is_member.cumsum() - 1)[positions]
            rows = self.timeline.rows[is_member]
            ones = np.ones(len(columns), np.float32)
            yield sparse.csr_array((ones, columns, indptr), (len(sizes), len(rows))), rows

    def aggregates(
        self,
        read: Reader,
        is_amount: np.ndarray,
        checkpoints: Callable[[int], np.ndarray] | None = None,
    ) -> list[np.ndarray]:
        """Return an (examples, columns) block for each of the c features.

        A block has the mean over each range, followed by any sums and extremes. `checkpoints` maps
        a hub to its `hub_checkpoints`, with which only the rows near the ranges' ends are read.
        """
        n_ranges = self._cuts.shape[1] - 1
        has_totals = (is_amount & self._detail.totals).tolist()
        width = n_ranges + any(has_totals) * (self._n_windows + 2)  # sums, minimum and maximum
        blocks = np.full((len(has_totals), len(self._stops), width), np.nan, np.float32)
        for queries in self._chunks() if has_totals else ():
            owners, cuts = self._owners[queries].astype(np.int64), self._cuts[queries]
            # A segment is a run of one owner's rows, which continues from its `initial` totals.
            firsts = np.zeros((len(queries), 1), np.int64)
            if checkpoints and (is_hub := cuts[:, -1:] >= HUB_ROWS).any():
                limits = self.timeline.unchanged_sizes(owners)[:, None]
                firsts = is_hub * (np.minimum(cuts, limits) // STRIDE * STRIDE)
            segments, owners, firsts, lengths = _segments(owners, firsts, cuts, STRIDE)
            initial = np.empty((len(owners), len(has_totals), 4))
            initial[:] = NO_TOTALS
            for segment in np.flatnonzero(firsts).tolist() if checkpoints else ():
                assert checkpoints
                initial[segment] = checkpoints(int(owners[segment]))[firsts[segment] // STRIDE - 1]
            values = read(self.timeline.slices(owners, firsts, lengths)[0])
            offsets = cuts - firsts[segments]
            _fill_aggregates(blocks, queries, values, lengths, initial, segments, offsets)
        return [b if full else b[:, :n_ranges] for b, full in zip(blocks, has_totals, strict=True)]

    def _chunks(self) -> list[np.ndarray]:
        """Group the queries that have visible rows by owner, and divide them between owners."""
        queries = np.flatnonzero(self._stops)
        if len(queries) < 2:
            return [queries] if len(queries) else []
        queries = queries[self._owners[queries].argsort(kind="stable")]
        starts = np.flatnonzero(np.diff(self._owners[queries], prepend=-1))
        sizes = np.maximum.reduceat(self._stops[queries], starts)
        return np.split(queries, starts[1:][np.diff(sizes.cumsum() // CHUNK_ROWS) > 0])


def hub_checkpoints(timeline: Timeline, owner: int, read: Reader) -> np.ndarray:
    """Return the (n, c, 4) running totals after each `STRIDE` of an owner's unchanged rows."""
    values = read(timeline.rows[timeline.indptr[owner] : timeline.indptr[owner + 1]])
    running = np.empty((values.shape[1] + 1, 4))
    checkpoints = np.empty((values.shape[1] // STRIDE, len(values), 4))
    for feature, column in enumerate(values):
        _accumulate(column, NO_TOTALS, running)
        checkpoints[:, feature] = running[STRIDE::STRIDE]
    return checkpoints


def constant_checkpoints(values: np.ndarray, n_checkpoints: int) -> np.ndarray:
    """Return the `hub_checkpoints` of rows that all have the same (c,) values."""
    counts = STRIDE * np.arange(1, n_checkpoints + 1)[:, None] * ~np.isnan(values)
    return np.stack(np.broadcast_arrays(counts * np.nan_to_num(values), counts, values, values), 2)


@kernel
def _segments(
    owners: np.ndarray, firsts: np.ndarray, cuts: np.ndarray, stride: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Give the (k, r) cuts that share an owner and a first rank, (k, r) or (k, 1), one segment.

    Returns each cut's segment, and each segment's owner, first rank and length. Equal owners are
    adjacent, and the first ranks are multiples of `stride`.
    """
    segments = np.empty(cuts.shape, np.int64)
    found = np.zeros((3, firsts.size), np.int64)
    by_first = np.full(firsts.max() // stride + 1, -1)
    n_segments = 0
    for query, owner in enumerate(owners):
        for column in range(cuts.shape[1]):
            first = firsts[query, min(column, firsts.shape[1] - 1)]
            segment = by_first[first // stride]
            if segment < 0 or found[0, segment] != owner:
                segment = by_first[first // stride] = n_segments
                found[0, segment] = owner
                found[1, segment] = first
                n_segments += 1
            segments[query, column] = segment
            found[2, segment] = max(found[2, segment], cuts[query, column] - first)
    return segments, found[0, :n_segments], found[1, :n_segments], found[2, :n_segments]


@kernel
def _accumulate(values: np.ndarray, initial: np.ndarray, running: np.ndarray) -> None:
    """Write the totals of the first 0 to m values into `running`, ignoring NaN.

    The sums are sequential, so that not even rounding depends on other or later rows.
    """
    total, count, minimum, maximum = initial[0], initial[1], initial[2], initial[3]
    for row in range(len(values) + 1):
        if row and not np.isnan(values[row - 1]):
            value = np.float64(values[row - 1])
            total += value
            count += 1
            minimum = np.fmin(minimum, value)
            maximum = np.fmax(maximum, value)
        running[row, 0] = total
        running[row, 1] = count
        running[row, 2] = minimum
        running[row, 3] = maximum


@kernel
def _fill_aggregates(
    blocks: np.ndarray,
    queries: np.ndarray,
    values: np.ndarray,
    lengths: np.ndarray,
    initial: np.ndarray,
    segments: np.ndarray,
    offsets: np.ndarray,
) -> None:
    """Write the queries' rows of the (c, k, width) `blocks`, from the segments' (c, m) `values`.

    Cut j of query q lies `offsets[q, j]` rows into the segment `segments[q, j]`.
    """
    n_ranges = offsets.shape[1] - 1
    n_sums = blocks.shape[2] - n_ranges - 2
    starts = np.cumsum(lengths) - lengths
    running = np.empty((values.shape[1] + len(lengths), 4))
    for feature in range(len(values)):
        for segment, start in enumerate(starts):
            column = values[feature, start : start + lengths[segment]]
            _accumulate(column, initial[segment, feature], running[start + segment :])
        for index, query in enumerate(queries):
            segment = segments[index, -1]
            last = starts[segment] + segment + offsets[index, -1]
            for cut in range(n_ranges):
                segment = segments[index, cut]
                first = starts[segment] + segment + offsets[index, cut]
                count = np.float32(running[last, 1] - running[first, 1])
                total = np.float32(running[last, 0] - running[first, 0] if count else 0.0)
                blocks[feature, query, cut] = total / count if count else np.nan
                if cut < n_sums:
                    blocks[feature, query, n_ranges + cut] = total
            if n_sums > 0:
                blocks[feature, query, -2] = running[last, 2]
                blocks[feature, query, -1] = running[last, 3]
