"""The greedy search behind both HAGs: merge the two columns that most rows share, and repeat.

Jia et al. count every pair of columns, which takes memory quadratic in the degrees. Here a heap
holds one upper bound per column on how many rows it shares with any other. Merging never raises
such a count, so a column whose true count reaches the top bound is part of a best pair. Memory is
linear in the entries, and no step takes time in proportion to a hub.

Two shortcuts make it approximate on dense graphs: `SLACK` and `SCAN_BUDGET`.
"""

import heapq
from typing import NamedTuple

import numpy as np

from ..ops.cpu.jit import inlined, kernel
from ..ops.cpu.ranking import keep_best
from ..ops.cpu.rows import CSRArrays, select_rows

# A pair is taken if it is within this factor of the top bound.
SLACK = 0.8
# Partners are sought in an even sample of a column's rows, of about this many entries. The best
# CANDIDATES of the sample are then counted exactly.
SCAN_BUDGET = 2**13
CANDIDATES = 4
DEAD = -1


class _State(NamedTuple):
    """A 0/1 matrix by rows and by columns, linked so that an entry is removed in constant time.

    Row v is `items[starts[v]:][:lengths[v]]`. Column c is `readers[begin[c]:end[c]]`, ascending, of
    which `live[c]` are left. `slots` maps a place in `readers` to its place in `items`, or to DEAD,
    and `reader_places` maps back.
    """

    starts: np.ndarray
    lengths: np.ndarray
    items: np.ndarray
    reader_places: np.ndarray
    begin: np.ndarray
    end: np.ndarray
    live: np.ndarray
    readers: np.ndarray
    slots: np.ndarray


class Limit(NamedTuple):
    """Stop after `merges`, or after the first `trial` ones if they save under a `share` of all."""

    merges: int
    trial: int = 0
    share: float = 0.0


def merge_pairs(
    matrix: CSRArrays, limit: Limit, nest: bool, slack: float = SLACK, budget: int = SCAN_BUDGET
) -> tuple[np.ndarray, CSRArrays]:
    """The (k, 2) pairs merged, and the matrix left, in which pair j is column `columns` + j.

    With `nest` a merged pair may be merged again.
    """
    entries = len(matrix.indices)
    transpose, order = matrix.transposed()
    most = min(limit.merges, entries // 2)  # every merge removes two entries or more
    reader_places = np.empty(entries, np.int64)
    reader_places[order] = np.arange(entries)
    # A merged column replaces twice as many entries, so all of them fit in a second half.
    state = _State(
        starts=matrix.indptr[:-1],
        lengths=np.diff(matrix.indptr),
        items=matrix.indices.copy(),
        reader_places=reader_places,
        begin=np.pad(transpose.indptr[:-1], (0, most)),
        end=np.pad(transpose.indptr[1:], (0, most)),
        live=np.pad(np.diff(transpose.indptr), (0, most)),
        readers=np.pad(transpose.indices, (0, entries)),
        slots=np.pad(order, (0, entries)),
    )
    pairs = _search(state, matrix.columns, nest, slack, budget, limit.trial, limit.share * entries)
    bounds = np.c_[state.starts, state.starts + state.lengths].ravel()
    indptr, left = select_rows(bounds, 2 * np.arange(matrix.rows))
    return pairs, CSRArrays(indptr, state.items[left], matrix.columns + len(pairs))


@kernel
def _search(
    s: _State, columns: int, nest: bool, slack: float, budget: int, trial: int, promise: float
) -> np.ndarray:
    total = len(s.live)
    counts = np.zeros(total, np.int32)
    touched = np.empty(total + 1, np.int32)
    partners = np.full(total, -1, np.int64)
    candidates = np.empty(CANDIDATES, np.int64)
    common = np.empty((len(s.lengths), 2), np.int64)
    pairs = np.empty((total - columns, 2), np.int32)
    made = 0
    free = len(s.items)
    heap = [(-s.live[column], column) for column in range(columns)]
    heapq.heapify(heap)
    while made < len(pairs) and heap:
        if made == trial > 0 and free - len(s.items) - made < promise:
            break
        a = heapq.heappop(heap)[1]
        needed = max(2.0, slack * -heap[0][0] if heap else 0.0)
        # The partner from the last look often still does, which saves a scan.
        shared = s.live[a]
        if shared >= needed:
            shared = _intersect(s, a, partners[a], common) if partners[a] >= 0 else 0
            if shared < needed:
                _compact(s, a)
                _scan(s, a, total if nest else columns, budget, counts, touched, candidates)
                for b in candidates:
                    count = _intersect(s, a, b, common) if b >= 0 else 0
                    if count > shared:
                        partners[a] = b
                        shared = count
        if shared >= needed:
            b = partners[a]
            merged = columns + made
            pairs[made, 0] = a
            pairs[made, 1] = b
            _intersect(s, a, b, common)
            _merge(s, a, b, merged, common[:shared], free)
            made = made + 1
            free = free + shared
            if nest:
                heapq.heappush(heap, (-shared, merged))
        if min(shared, s.live[a]) >= 2:
            heapq.heappush(heap, (-min(shared, s.live[a]), a))
    return pairs[:made]


@inlined
def _scan(
    s: _State,
    a: int,
    below: int,
    budget: int,
    counts: np.ndarray,
    touched: np.ndarray,
    candidates: np.ndarray,
) -> None:
    """The columns under `below` that seem to share most rows with a. `counts` stays all zeros."""
    first = s.begin[a]
    last = s.end[a]
    glance = 1 + (last - first) // 64
    work = 0
    for place in range(first, last, glance):
        work += glance * s.lengths[s.readers[place]] * (s.lengths[s.readers[place]] <= budget)
    distinct = 0
    for place in range(first, last, 1 + work // budget):
        row = s.readers[place]
        if s.slots[place] != DEAD and s.lengths[row] <= budget:
            for other in s.items[s.starts[row] : s.starts[row] + s.lengths[row]]:
                touched[np.uint64(distinct)] = other
                distinct += counts[np.uint32(other)] == 0
                counts[np.uint32(other)] += 1
    allowed = 0
    for other in touched[:distinct]:
        touched[np.uint64(allowed)] = other
        if other != a and other < below:
            allowed += 1
        else:
            counts[other] = 0
    for place in range(len(candidates)):
        candidates[place] = -1
    keep_best(touched[:allowed], counts, candidates[: CANDIDATES if work >= budget else 2])
    for other in touched[:allowed]:
        counts[other] = 0


@inlined
def _intersect(s: _State, a: int, b: int, common: np.ndarray) -> int:
    """How many rows a and b share. `common` gets their places in `readers`, in two columns."""
    if s.end[a] - s.begin[a] > s.end[b] - s.begin[b]:
        a, b = b, a
    found = 0
    place = s.begin[b]
    stop = s.end[b]
    for a_place in range(s.begin[a], s.end[a]):
        if s.slots[a_place] != DEAD:
            # Galloping, so that a short column pays little to meet a hub.
            row = s.readers[a_place]
            step = 1
            while place + step < stop and s.readers[place + step] <= row:
                place = place + step
                step = 2 * step
            while step > 1:
                step //= 2
                if place + step < stop and s.readers[place + step] <= row:
                    place += step
            if s.readers[place] == row and s.slots[place] != DEAD:
                common[found, 0] = a_place
                common[found, 1] = place
                found += 1
    return found


@inlined
def _merge(s: _State, a: int, b: int, merged: int, common: np.ndarray, free: int) -> None:
    for number in range(len(common)):
        row = s.readers[common[number, 0]]
        new = free + number
        kept = s.slots[common[number, 0]]
        emptied = s.slots[common[number, 1]]
        s.items[kept] = merged
        s.reader_places[kept] = new
        s.readers[new] = row
        s.slots[new] = kept
        # The row's last entry fills the gap.
        s.lengths[row] -= 1
        last = s.starts[row] + s.lengths[row]
        s.items[emptied] = s.items[last]
        s.reader_places[emptied] = s.reader_places[last]
        s.slots[s.reader_places[emptied]] = emptied
        s.slots[common[number, 0]] = s.slots[common[number, 1]] = DEAD
    s.begin[merged] = free
    s.end[merged] = free + len(common)
    s.live[merged] = len(common)
    s.live[a] -= len(common)
    s.live[b] -= len(common)


@inlined
def _compact(s: _State, column: int) -> None:
    """Close the gaps in a column once they are a quarter of it."""
    if 4 * s.live[column] < 3 * (s.end[column] - s.begin[column]):
        new = s.begin[column]
        for place in range(s.begin[column], s.end[column]):
            if s.slots[place] != DEAD:
                s.readers[new] = s.readers[place]
                s.slots[new] = s.slots[place]
                s.reader_places[s.slots[new]] = new
                new += 1
        s.end[column] = new
