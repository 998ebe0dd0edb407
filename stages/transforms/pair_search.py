"""Greedy search for a HAG's shared sums: repeatedly merge the two columns that most rows share.

Jia et al. (2020) count every pair of columns, which takes memory quadratic in the degrees. Here a
heap holds, for each column, an upper bound on the rows that it shares with any other. Merging never
raises such a count, so a column whose true count reaches the top bound belongs to a best pair (lazy
greedy). Memory is linear in the non-zeros, and no step takes time proportional to a hub's degree.

Two shortcuts make it approximate on dense graphs: `SLACK` and `SCAN_BUDGET`.
"""

import heapq
from typing import NamedTuple

import numpy as np

from ..ops.cpu.jit import inlined, kernel
from ..ops.cpu.rows import CSRArrays, select_rows, top_k

# A pair is accepted if its count is at least this fraction of the top bound.
SLACK = 0.8
# Partners are sought in evenly spaced rows of a column, with about this many non-zeros in all. The
# best CANDIDATES from that sample are then counted exactly.
SCAN_BUDGET = 2**13
CANDIDATES = 4
REMOVED = -1


class _State(NamedTuple):
    """A 0/1 matrix in cross-linked CSR and CSC form, so that a non-zero is removed in O(1).

    Row v has the columns `items[starts[v]:][:lengths[v]]`. Column c has the sorted rows
    `readers[begin[c]:end[c]]`, of which `n_live[c]` are not yet removed. `slots` maps an index in
    `readers` to its index in `items`, or to REMOVED, and `reader_slots` maps back.
    """

    starts: np.ndarray
    lengths: np.ndarray
    items: np.ndarray
    reader_slots: np.ndarray
    begin: np.ndarray
    end: np.ndarray
    n_live: np.ndarray
    readers: np.ndarray
    slots: np.ndarray


class Limit(NamedTuple):
    """A search's limit. It stops early if `n_probe_merges` save under `min_saving` of the nnz."""

    n_merges: int
    n_probe_merges: int = 0
    min_saving: float = 0.0


def merge_pairs(
    matrix: CSRArrays, limit: Limit, nest: bool, slack: float = SLACK, budget: int = SCAN_BUDGET
) -> tuple[np.ndarray, CSRArrays]:
    """Return the (k, 2) merged pairs, and the new matrix in which pair j is column n_columns + j.

    With `nest`, a merged column may be merged again.
    """
    nnz = len(matrix.indices)
    transpose, order = matrix.transposed()
    max_merges = min(limit.n_merges, nnz // 2)  # every merge removes at least two non-zeros
    reader_slots = np.empty(nnz, np.int64)
    reader_slots[order] = np.arange(nnz)
    # A merged column replaces twice as many non-zeros as it has, so doubling the buffers suffices.
    state = _State(
        starts=matrix.indptr[:-1],
        lengths=np.diff(matrix.indptr),
        items=matrix.indices.copy(),
        reader_slots=reader_slots,
        begin=np.pad(transpose.indptr[:-1], (0, max_merges)),
        end=np.pad(transpose.indptr[1:], (0, max_merges)),
        n_live=np.pad(np.diff(transpose.indptr), (0, max_merges)),
        readers=np.pad(transpose.indices, (0, nnz)),
        slots=np.pad(order, (0, nnz)),
    )
    pairs = _search(
        state, matrix.n_columns, nest, slack, budget, limit.n_probe_merges, limit.min_saving * nnz
    )
    bounds = np.c_[state.starts, state.starts + state.lengths].ravel()
    indptr, nonzeros = select_rows(bounds, 2 * np.arange(matrix.n_rows))
    return pairs, CSRArrays(indptr, state.items[nonzeros], matrix.n_columns + len(pairs))


@kernel
def _search(
    s: _State,
    n_columns: int,
    nest: bool,
    slack: float,
    budget: int,
    n_probe: int,
    min_saving: float,
) -> np.ndarray:
    max_columns = len(s.n_live)
    counts = np.zeros(max_columns, np.int32)
    touched = np.empty(max_columns + 1, np.int32)
    partners = np.full(max_columns, -1, np.int64)
    candidates = np.empty(CANDIDATES, np.int64)
    common = np.empty((len(s.lengths), 2), np.int64)
    pairs = np.empty((max_columns - n_columns, 2), np.int32)
    n_merges = 0
    next_free = len(s.items)
    heap = [(-s.n_live[column], column) for column in range(n_columns)]
    heapq.heapify(heap)
    while n_merges < len(pairs) and heap:
        if n_merges == n_probe > 0 and next_free - len(s.items) - n_merges < min_saving:
            break
        a = heapq.heappop(heap)[1]
        min_shared = max(2.0, slack * -heap[0][0] if heap else 0.0)
        # The previous partner is often still good enough, which saves a scan.
        n_shared = s.n_live[a]
        if n_shared >= min_shared:
            n_shared = _intersect(s, a, partners[a], common) if partners[a] >= 0 else 0
            if n_shared < min_shared:
                _compact(s, a)
                _scan(s, a, max_columns if nest else n_columns, budget, counts, touched, candidates)
                for b in candidates:
                    n_common = _intersect(s, a, b, common) if b >= 0 else 0
                    if n_common > n_shared:
                        partners[a] = b
                        n_shared = n_common
        if n_shared >= min_shared:
            b = partners[a]
            new_column = n_columns + n_merges
            pairs[n_merges, 0] = a
            pairs[n_merges, 1] = b
            _intersect(s, a, b, common)
            _merge(s, a, b, new_column, common[:n_shared], next_free)
            n_merges = n_merges + 1
            next_free = next_free + n_shared
            if nest:
                heapq.heappush(heap, (-n_shared, new_column))
        if min(n_shared, s.n_live[a]) >= 2:
            heapq.heappush(heap, (-min(n_shared, s.n_live[a]), a))
    return pairs[:n_merges]


@inlined
def _scan(
    s: _State,
    a: int,
    limit: int,
    budget: int,
    counts: np.ndarray,
    touched: np.ndarray,
    candidates: np.ndarray,
) -> None:
    """Write the likely best partners of column a, up to `limit`, to `candidates`."""
    first = s.begin[a]
    last = s.end[a]
    stride = 1 + (last - first) // 64
    work = 0
    for position in range(first, last, stride):
        work += stride * s.lengths[s.readers[position]] * (s.lengths[s.readers[position]] <= budget)
    n_touched = 0
    for position in range(first, last, 1 + work // budget):
        row = s.readers[position]
        if s.slots[position] != REMOVED and s.lengths[row] <= budget:
            for other in s.items[s.starts[row] : s.starts[row] + s.lengths[row]]:
                touched[np.uint64(n_touched)] = other
                n_touched += counts[np.uint32(other)] == 0
                counts[np.uint32(other)] += 1
    n_allowed = 0
    for other in touched[:n_touched]:
        touched[np.uint64(n_allowed)] = other
        if other != a and other < limit:
            n_allowed += 1
        else:
            counts[other] = 0
    for position in range(len(candidates)):
        candidates[position] = -1
    top_k(touched[:n_allowed], counts, candidates[: CANDIDATES if work >= budget else 2])
    for other in touched[:n_allowed]:
        counts[other] = 0


@inlined
def _intersect(s: _State, a: int, b: int, common: np.ndarray) -> int:
    """Count the rows that a and b share, and write their indices in `readers` to `common`."""
    if s.end[a] - s.begin[a] > s.end[b] - s.begin[b]:
        a, b = b, a
    n_common = 0
    position = s.begin[b]
    stop = s.end[b]
    for a_position in range(s.begin[a], s.end[a]):
        if s.slots[a_position] != REMOVED:
            # Galloping search, so that intersecting a short column with a hub is cheap.
            row = s.readers[a_position]
            step = 1
            while position + step < stop and s.readers[position + step] <= row:
                position = position + step
                step = 2 * step
            while step > 1:
                step //= 2
                if position + step < stop and s.readers[position + step] <= row:
                    position += step
            if s.readers[position] == row and s.slots[position] != REMOVED:
                common[n_common, 0] = a_position
                common[n_common, 1] = position
                n_common += 1
    return n_common


@inlined
def _merge(s: _State, a: int, b: int, new_column: int, common: np.ndarray, next_free: int) -> None:
    """Replace a and b by `new_column` in their common rows, stored from index `next_free`."""
    for index in range(len(common)):
        row = s.readers[common[index, 0]]
        new_index = next_free + index
        a_slot = s.slots[common[index, 0]]
        b_slot = s.slots[common[index, 1]]
        s.items[a_slot] = new_column
        s.reader_slots[a_slot] = new_index
        s.readers[new_index] = row
        s.slots[new_index] = a_slot
        # The row's last non-zero fills the gap.
        s.lengths[row] -= 1
        last = s.starts[row] + s.lengths[row]
        s.items[b_slot] = s.items[last]
        s.reader_slots[b_slot] = s.reader_slots[last]
        s.slots[s.reader_slots[b_slot]] = b_slot
        s.slots[common[index, 0]] = s.slots[common[index, 1]] = REMOVED
    s.begin[new_column] = next_free
    s.end[new_column] = next_free + len(common)
    s.n_live[new_column] = len(common)
    s.n_live[a] -= len(common)
    s.n_live[b] -= len(common)


@inlined
def _compact(s: _State, column: int) -> None:
    """Compact a column once more than a quarter of its non-zeros are removed."""
    if 4 * s.n_live[column] < 3 * (s.end[column] - s.begin[column]):
        new_index = s.begin[column]
        for position in range(s.begin[column], s.end[column]):
            if s.slots[position] != REMOVED:
                s.readers[new_index] = s.readers[position]
                s.slots[new_index] = s.slots[position]
                s.reader_slots[s.slots[new_index]] = new_index
                new_index += 1
        s.end[column] = new_index
