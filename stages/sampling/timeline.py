"""Join results, indexed by time for point-in-time queries."""

from typing import NamedTuple, Self

import numpy as np

from ..ops.cpu.jit import kernel


class Route(NamedTuple):
    """The result of a chain of joins, whose path i leads to `rows[i]` of `table`.

    It begins at the row `starts[owners[i]]`, and `times[i]` is its latest timestamp, or −∞.
    """

    table: str
    starts: np.ndarray
    owners: np.ndarray
    rows: np.ndarray
    times: np.ndarray


class Timeline(NamedTuple):
    """Rows in CSR form: grouped by owner, and sorted by `times` + `delay`.

    A row's rank is its position among those of its owner. An owner that is out of range has none.
    Each of the ascending owners `changed` keeps only its first `kept` rows, and continues with its
    rows in a second CSR structure, the tail. So a change costs only the rows that come after it.
    """

    indptr: np.ndarray
    rows: np.ndarray
    times: np.ndarray
    delay: float = 0.0
    changed: np.ndarray = np.empty(0, np.int64)
    kept: np.ndarray = np.empty(0, np.int64)
    tail_indptr: np.ndarray = np.zeros(1, np.int64)
    tail_rows: np.ndarray = np.empty(0, np.int32)
    tail_times: np.ndarray = np.empty(0)

    def counts(self, owners: np.ndarray, cutoffs: np.ndarray) -> np.ndarray:
        """Count each of k owners' rows before its (k,) or (k, w) cut-offs."""
        by_owner = np.ascontiguousarray(cutoffs[:, None] if cutoffs.ndim == 1 else cutoffs, float)
        return _count_before(*self, _indices(owners), by_owner).reshape(cutoffs.shape)

    def slices(
        self, owners: np.ndarray, firsts: np.ndarray, lengths: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Concatenate a range of ranks of each owner. Returns rows and times, or −1 and NaN."""
        return _read_slices(*self, _indices(owners), _indices(firsts), _indices(lengths))

    def at(self, owners: np.ndarray, ranks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the row and the time of one rank of each owner."""
        return self.slices(owners, ranks, np.ones(len(owners), np.int64))

    def unchanged_sizes(self, owners: np.ndarray) -> np.ndarray:
        """Count each owner's rows before its tail, including those that are never visible."""
        return _count_kept(self.indptr, self.changed, self.kept, _indices(owners))

    def with_changes(self, old: Route, new: Route) -> Self:
        """Replace the `old` paths by the `new`. Their `owners` are those of this timeline."""
        changed, slots = np.unique(np.concatenate([old.owners, new.owners]), return_inverse=True)
        earliest = np.full(len(changed), np.inf)
        np.minimum.at(earliest, slots, np.concatenate([old.times, new.times]))
        kept = self.counts(changed, earliest)
        lengths = self.unchanged_sizes(changed) - kept
        rows, times = self.slices(changed, kept, lengths)
        owners = np.arange(len(changed)).repeat(lengths)
        if len(old.rows):
            is_current = ~np.isin(rows, old.rows)
            owners, rows, times = owners[is_current], rows[is_current], times[is_current]
        owners = np.concatenate([owners, slots[len(old.rows) :]])
        rows, times = np.concatenate([rows, new.rows]), np.concatenate([times, new.times])
        order = rows.argsort()
        tail = timeline_of(Route(new.table, changed, owners[order], rows[order], times[order]))
        return type(self)(*self[:4], _indices(changed), kept, *tail[:3])


def timeline_of(route: Route) -> Timeline:
    """Group a route by owner and sort it by time. Rows with equal times keep their order."""
    owners = route.owners.astype(np.int32, copy=False)
    rows = route.rows.astype(np.int32, copy=False)
    return Timeline(*_sort_by_owner_and_time(owners, rows, route.times, len(route.starts)))


def _indices(array: np.ndarray) -> np.ndarray:
    """Convert indices to the one type of array for which the kernels are compiled."""
    return np.array(array, np.int64)


@kernel
def is_before(times: np.ndarray, cutoffs: np.ndarray | float) -> np.ndarray:
    return times < cutoffs


@kernel
def _ranges_of(
    indptr: np.ndarray, changed: np.ndarray, kept: np.ndarray, owner: int
) -> tuple[int, int, int]:
    """Return the start and the number of an owner's kept rows, and its row in the tail or −1."""
    is_stored = 0 <= owner < len(indptr) - 1
    start = indptr[owner] if is_stored else 0
    slot = int(np.searchsorted(changed, owner)) if len(changed) else 0
    if slot < len(changed) and changed[slot] == owner:
        return start, kept[slot], slot
    return start, indptr[owner + 1] - start if is_stored else 0, -1


@kernel
def _search(times: np.ndarray, delay: float, low: int, high: int, cutoff: float) -> int:
    """Count the ascending times[low:high] that are before a cut-off, by binary search."""
    start = low
    while low < high:
        middle = (low + high) // 2
        if is_before(times[middle] + delay, cutoff):
            low = middle + 1
        else:
            high = middle
    return low - start


@kernel
def _count_kept(
    indptr: np.ndarray, changed: np.ndarray, kept: np.ndarray, owners: np.ndarray
) -> np.ndarray:
    sizes = np.empty(len(owners), np.int64)
    for query, owner in enumerate(owners):
        sizes[query] = _ranges_of(indptr, changed, kept, owner)[1]
    return sizes


@kernel
def _count_before(
    indptr: np.ndarray,
    rows: np.ndarray,
    times: np.ndarray,
    delay: float,
    changed: np.ndarray,
    kept: np.ndarray,
    tail_indptr: np.ndarray,
    tail_rows: np.ndarray,
    tail_times: np.ndarray,
    owners: np.ndarray,
    cutoffs: np.ndarray,
) -> np.ndarray:
    counts = np.empty(cutoffs.shape, np.int64)
    for query, owner in enumerate(owners):
        start, size, slot = _ranges_of(indptr, changed, kept, owner)
        for column in range(cutoffs.shape[1]):
            cutoff = cutoffs[query, column]
            count = _search(times, delay, start, start + size, cutoff)
            if slot >= 0:
                count += _search(tail_times, 0.0, tail_indptr[slot], tail_indptr[slot + 1], cutoff)
            counts[query, column] = count
    return counts


@kernel
def _read_slices(
    indptr: np.ndarray,
    rows: np.ndarray,
    times: np.ndarray,
    delay: float,
    changed: np.ndarray,
    kept: np.ndarray,
    tail_indptr: np.ndarray,
    tail_rows: np.ndarray,
    tail_times: np.ndarray,
    owners: np.ndarray,
    firsts: np.ndarray,
    lengths: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    found_rows = np.full(lengths.sum(), -1, np.int32)
    found_times = np.full(len(found_rows), np.nan)
    position = 0
    for query, owner in enumerate(owners):
        start, size, slot = _ranges_of(indptr, changed, kept, owner)
        for rank in range(firsts[query], firsts[query] + lengths[query]):
            if 0 <= rank < size:
                found_rows[position] = rows[start + rank]
                found_times[position] = times[start + rank] + delay
            elif slot >= 0 and 0 <= rank - size < tail_indptr[slot + 1] - tail_indptr[slot]:
                found_rows[position] = tail_rows[tail_indptr[slot] + rank - size]
                found_times[position] = tail_times[tail_indptr[slot] + rank - size]
            position += 1
    return found_rows, found_times


@kernel
def _sort_by_owner_and_time(
    owners: np.ndarray, rows: np.ndarray, times: np.ndarray, n_owners: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Counting-sort the rows by owner, then sort each owner's by time if they are unsorted."""
    indptr = np.zeros(n_owners + 1, np.int64)
    for owner in owners:
        indptr[owner + 1] += 1
    indptr = np.cumsum(indptr)
    next_free = indptr[:-1].copy()
    sorted_rows = np.empty_like(rows)
    sorted_times = np.empty_like(times)
    for path, owner in enumerate(owners):
        sorted_rows[next_free[owner]] = rows[path]
        sorted_times[next_free[owner]] = times[path]
        next_free[owner] += 1
    for owner in range(n_owners):
        start = indptr[owner]
        stop = indptr[owner + 1]
        for path in range(start + 1, stop):
            if sorted_times[path] < sorted_times[path - 1]:
                order = start + np.argsort(sorted_times[start:stop], kind="mergesort")
                sorted_rows[start:stop] = sorted_rows[order]
                sorted_times[start:stop] = sorted_times[order]
                break
    return indptr, sorted_rows, sorted_times
