"""The greedy HAG search of Jia et al. 2020: merge the two sources that most rows share.

The authors count every pair of sources, which takes memory quadratic in the degrees. Here a heap
holds one upper bound per source on how many rows it shares with any other. Merging never raises
such a count, so a source whose true count reaches the top bound is part of a best pair. The result
is the same greedy choice in memory linear in the edges.
"""

import heapq

import numpy as np

from graphmill.errors import GraphmillError
from graphmill.graph.view import View
from graphmill.kernels.jit import inlined, kernel
from graphmill.kernels.rows import select_rows
from graphmill.preprocess.hag import Hag, levelled


def compute(view: View, capacity: float) -> Hag:
    """A HAG with at most `capacity` intermediates per visible node."""
    edges = view.edges
    if edges.weights is not None:
        raise GraphmillError("A HAG shares unweighted sums, and this graph's edges have weights.")
    readers = edges.to_scipy().tocsc()
    rows, lengths = edges.indices.copy(), np.diff(edges.indptr)
    # Every merge removes two entries or more.
    limit = min(int(capacity * view.visible.sum()), len(rows) // 2)
    columns = (readers.indptr.astype(np.int64), readers.indices.astype(np.int32))
    pairs = _search(edges.indptr, rows, lengths, *columns, limit)

    starts = edges.indptr[:-1]
    _, left = select_rows(np.c_[starts, starts + lengths].ravel(), 2 * np.arange(edges.rows))
    indptr = np.r_[0, np.cumsum(np.r_[np.full(len(pairs), 2), lengths])]
    return levelled(indptr, np.r_[pairs.ravel(), rows[left]], edges.rows)


@kernel
def _search(
    starts: np.ndarray,
    rows: np.ndarray,
    lengths: np.ndarray,
    reader_starts: np.ndarray,
    first_readers: np.ndarray,
    limit: int,
) -> np.ndarray:
    """(k, 2): the pairs merged. Row v, `rows[starts[v]:][:lengths[v]]`, is rewritten in place."""
    nodes = len(lengths)
    # The ascending rows that read source s are pool[begin[s]:end[s]]. An intermediate's list
    # replaces twice as many entries, so all of them together fit in a second half.
    pool = np.concatenate((first_readers, np.empty_like(first_readers)))
    begin, end = np.zeros(nodes + limit, np.int64), np.zeros(nodes + limit, np.int64)
    begin[:nodes], end[:nodes] = reader_starts[:-1], reader_starts[1:]
    free = len(first_readers)
    counts, touched = np.zeros(nodes + limit, np.int32), np.empty(nodes + limit + 1, np.int32)
    pairs, made = np.empty((limit, 2), np.int32), 0

    heap = [(begin[source] - end[source], source) for source in range(nodes)]
    heapq.heapify(heap)
    while made < limit and heap:
        _, a = heapq.heappop(heap)
        b, shared = _best_partner(
            a, pool[begin[a] : end[a]], starts, rows, lengths, counts, touched
        )
        if shared < 2:
            continue
        if not heap or shared >= -heap[0][0]:
            merged = nodes + made
            pairs[made, 0], pairs[made, 1] = a, b
            made += 1
            begin[merged], end[merged] = free, free + shared
            free += shared
            common = pool[begin[merged] : end[merged]]
            _take_common(pool[begin[a] : end[a]], pool[begin[b] : end[b]], common)
            end[a] -= shared
            end[b] -= shared
            for row in common:
                _replace(rows[starts[row] : starts[row] + lengths[row]], a, b, merged)
                lengths[row] -= 1
            heapq.heappush(heap, (-shared, merged))
        heapq.heappush(heap, (-shared, a))
    return pairs[:made]


@inlined
def _best_partner(
    source: int,
    readers: np.ndarray,
    starts: np.ndarray,
    rows: np.ndarray,
    lengths: np.ndarray,
    counts: np.ndarray,
    touched: np.ndarray,
) -> tuple[int, int]:
    """The other source that most of `readers` read, and how many do. `counts` stays all zeros."""
    distinct = 0
    for row in readers:
        for other in rows[starts[row] : starts[row] + lengths[row]]:
            touched[np.uint64(distinct)] = other
            distinct += counts[np.uint32(other)] == 0
            counts[np.uint32(other)] += 1
    best, shared = -1, 0
    for other in touched[:distinct]:
        if other != source and counts[other] > shared:
            best, shared = other, counts[other]
        counts[other] = 0
    return best, shared


@inlined
def _take_common(a: np.ndarray, b: np.ndarray, common: np.ndarray) -> None:
    """Move what two ascending lists share into `common`, and close the gaps that it leaves."""
    i = j = found = 0
    while i < len(a) or j < len(b):
        if j == len(b) or (i < len(a) and a[i] < b[j]):
            a[i - found] = a[i]
            i += 1
        elif i == len(a) or b[j] < a[i]:
            b[j - found] = b[j]
            j += 1
        else:
            common[found] = a[i]
            i, j, found = i + 1, j + 1, found + 1


@inlined
def _replace(row: np.ndarray, a: int, b: int, merged: int) -> None:
    """Take a and b out of a row and append `merged`, which leaves its last place unused."""
    kept = 0
    for source in row:
        row[kept] = source
        kept += (source != a) & (source != b)
    row[kept] = merged
