"""The rows that joins lead to, indexed by time for point-in-time queries."""

from typing import NamedTuple

import numpy as np

from ..ops.cpu.jit import kernel


class Route(NamedTuple):
    """The result of a chain of joins: path i leads from row `owners[i]` to `rows[i]` of `table`.

    An owner is a path's starting row, from 0 to `n_owners` − 1. `times[i]` is the latest timestamp
    on path i, or −∞.
    """

    table: str
    n_owners: int
    owners: np.ndarray
    rows: np.ndarray
    times: np.ndarray


class Timeline(NamedTuple):
    """A `Route` in CSR form: grouped by owner, with each owner's rows sorted by time."""

    indptr: np.ndarray
    rows: np.ndarray
    times: np.ndarray

    def before(self, owners: np.ndarray, cutoffs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the start and stop of each owner's rows before its cut-off. Owner −1 has none."""
        owners = owners.astype(np.int64, copy=False)
        return _visible_ranges(self.indptr, self.times, owners, cutoffs)


def timeline_of(route: Route) -> Timeline:
    """Group a route by owner and sort it by time. Rows with equal times keep their order."""
    owners = route.owners.astype(np.int32, copy=False)
    rows = route.rows.astype(np.int32, copy=False)
    return Timeline(*_sort_by_owner_and_time(owners, rows, route.times, route.n_owners))


@kernel
def is_before(times: np.ndarray, cutoffs: np.ndarray | float) -> np.ndarray:
    return times < cutoffs


@kernel
def _visible_ranges(
    indptr: np.ndarray, times: np.ndarray, owners: np.ndarray, cutoffs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Find each owner's range of rows before its cut-off, by binary search."""
    starts = np.zeros(len(owners), np.int64)
    stops = np.zeros(len(owners), np.int64)
    for query, owner in enumerate(owners):
        if owner < 0:
            continue
        low = starts[query] = indptr[owner]
        high = indptr[owner + 1]
        while low < high:
            middle = (low + high) // 2
            if is_before(times[middle], cutoffs[query]):
                low = middle + 1
            else:
                high = middle
        stops[query] = low
    return starts, stops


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
