"""What the rows along a route come to as of each example's moment: counts, recencies and means."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..sampling.history import Timeline
from ..transforms.windows import extremes, window_sums

# The values of so many entries are in memory at once, unless one owner has more.
ENTRIES_AT_ONCE = 1_000_000


class Detail(NamedTuple):
    """Besides all earlier rows, a summary covers those within `windows`, and the `latest` few.

    With `totals`, amounts get their sums and extremes as well as their means.
    """

    windows: Sequence[float]
    latest: Sequence[int]
    totals: bool


class Summary:
    """Of a timeline, for k owners at their moments. Each method yields (k, columns) blocks."""

    def __init__(
        self, timeline: Timeline, owners: np.ndarray, moments: np.ndarray, detail: Detail
    ) -> None:
        self._timeline = timeline
        self._moments = moments
        self._detail = detail
        self._starts, self._stops = timeline.before(owners, moments)
        within = [timeline.before(owners, moments - window)[1] for window in detail.windows]
        latest = [np.maximum(self._starts, self._stops - count) for count in detail.latest]
        # Where each stretch begins. Those of a length in time come first.
        self._cuts = np.column_stack([self._starts, *within, *latest])
        self._timed = 1 + len(within)

    def last_rows(self) -> np.ndarray:
        """(k,): the latest row of each owner, or −1."""
        return self._at(self._timeline.rows, self._stops - 1, -1)

    def counts(self) -> Iterator[np.ndarray]:
        """How many rows each window has, and how long ago each stretch of the latest began."""
        yield self._stops[:, None] - self._cuts[:, : self._timed]
        if self._detail.latest:
            for cuts in (self._starts, *self._cuts[:, self._timed :].T):
                yield (self._moments - self._at(self._timeline.times, cuts, np.nan))[:, None]

    def aggregates(
        self, read: Callable[[np.ndarray], np.ndarray], is_amount: np.ndarray
    ) -> list[np.ndarray]:
        """A block for each of the c values that `read` gives for m rows, as (c, m).

        It has the mean of each stretch, and then any sums and extremes.
        """
        stretches = self._cuts.shape[1]
        totalled = is_amount & self._detail.totals
        widths = stretches + totalled * (self._timed + 2)
        blocks = [np.full((len(self._stops), width), np.nan, np.float32) for width in widths]
        for indptr, queries in self._pieces() if blocks else ():
            first = indptr[0]
            values = read(self._timeline.rows[first : indptr[-1]])
            indptr = indptr - first
            starts, cuts, stops = (
                x[queries] - first for x in (self._starts, self._cuts, self._stops)
            )
            for block, column, with_totals in zip(blocks, values, totalled, strict=True):
                sums, counts = window_sums(indptr, column, starts, cuts, stops)
                parts = [sums / np.where(counts > 0, counts, np.nan)]
                if with_totals:
                    parts += [sums[:, : self._timed], extremes(indptr, column, starts, stops)]
                block[queries] = np.hstack(parts)
        return blocks

    def _pieces(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The offsets of a few owners' lists, and the queries that see anything in those."""
        indptr = self._timeline.indptr
        queries = np.flatnonzero(self._stops > self._starts)
        queries = queries[self._starts[queries].argsort(kind="stable")]
        starts = self._starts[queries]
        owners = indptr.searchsorted(np.arange(0, indptr[-1], ENTRIES_AT_ONCE))
        for first, last in pairwise(np.unique(np.r_[owners, len(indptr) - 1])):
            low, high = starts.searchsorted(indptr[[first, last]])
            if high > low:
                yield indptr[first : last + 1], queries[low:high]

    def _at(self, entries: np.ndarray, positions: np.ndarray, none: float) -> np.ndarray:
        found = np.full(len(positions), none, entries.dtype)
        filled = self._stops > self._starts
        found[filled] = entries[positions[filled]]
        return found
