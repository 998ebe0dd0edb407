"""Path-based link features from a source u to each node v, along edges in either direction.

With d the degree, these columns are sums over the common neighbours w:

    COMMON        1
    ADAMIC_ADAR   1 / log d_w
    RESOURCE      1 / d_w, the resource allocation index
    WEIGHTED      the probability of the random walk u, w, v, with log-scaled edge weights
    SIMILARITY    the cosine similarity of the neighbourhoods of u and w, divided by √d_w
    DIRECTED…     1 / d_w, in one column for each of the four orientations of the two edges

These columns extend the paths by one edge. Each is a sum over the neighbours x of v that are among
the top `BEAM_WIDTH` nodes of the previous hop, as in a beam search:

    WALK_3        RESOURCE(x) / d_x
    PATHS_3       ADAMIC_ADAR(x) / √d_x
    SIMILARITY_3  COMMON(x)² / (d_x d_u)
    WALK_4        WALK_3(x) / d_x

REVERSE marks an edge from v to u without one from u to v. No path passes through a node whose
degree exceeds `HUB_DEGREE`.
"""

from collections.abc import Callable
from contextlib import suppress
from copy import copy
from typing import Any, Self

import numpy as np
from numba import int64, prange
from scipy import sparse

from ..graph.record import Adjacency
from ..ops.cpu.jit import inlined, kernel, parallel_kernel, thread_range
from ..ops.cpu.threads import get_num_threads
from .extension import BACKWARDS, Extension, Rows, symmetrised
from .matrices import pattern
from .queries import Catalogue, Queries
from .scorer import empty_lists, is_excluded, is_ranked, sorted_exclusions

COMMON, ADAMIC_ADAR, RESOURCE, WEIGHTED, SIMILARITY, DIRECTED = range(6)
WALK_3, PATHS_3, SIMILARITY_3, WALK_4, REVERSE = range(DIRECTED + 4, DIRECTED + 9)
N_FEATURES = REVERSE + 1
# The i-th of these features supplies the top FRACTIONS[i] · `n_candidates` nodes.
RETRIEVAL_FEATURES = np.array([RESOURCE, WALK_3, PATHS_3, WALK_4])
FRACTIONS = np.array([1.0, 0.5, 0.25, 0.25])
BEAM_WIDTH = 48
HUB_DEGREE = 10_000
# Fewer sources than this are not divided among threads.
MIN_PARALLEL_SOURCES = 64
# A buffer has room for this many nodes of a request, so that most requests can reuse it.
SPARE_NODES = 2**15

# The fields of the stored `Rows` and then of a `Patch`'s, with probabilities in place of weights.
PathGraph = tuple[np.ndarray, ...]
# Each query's source, and the `indptr` and the nodes of its rows in the `Patch`.
Sources = tuple[np.ndarray, np.ndarray, np.ndarray]
# The further inputs and outputs that a parallel kernel passes on to each thread.
Operands = tuple[np.ndarray, ...]
# The rows of a thread's (3, n) `marks`: the reached nodes in order, whether each is reached, and
# 1 + the row of the patch that replaces each node's.
REACHED, IS_REACHED, PATCH_ROW = range(3)


class Paths:
    """Computes the path features of one graph. `degrees` (n,) counts each node's neighbours."""

    def __init__(self, edges: Adjacency) -> None:
        rows = symmetrised(edges)
        self.degrees = np.diff(rows.indptr)
        self._graph = _with_probabilities(rows)
        self._extension: Extension | None = None
        # Zeroed buffers that no call is using. Taking one and returning it are atomic.
        self._buffers: list[tuple[np.ndarray, np.ndarray]] = []

    def extended(self, extension: Extension) -> Self:
        """Return the paths that also take a request's nodes."""
        paths = copy(self)
        paths._extension = extension
        return paths

    def candidates(
        self, queries: Queries, catalogue: Catalogue, n_candidates: int
    ) -> sparse.csr_array:
        """Return (q, n) candidates: about `n_candidates` for each query, and at most twice that."""
        bounds = np.append(0, np.ceil(FRACTIONS * n_candidates).cumsum()).astype(np.int64)
        lists = empty_lists(queries.size, bounds[-1])
        operands = (*sorted_exclusions(queries), catalogue.popularity_ranks, bounds, lists.items)
        self._run(_retrieve, _retrieve_in_parallel, queries.nodes, None, operands)
        return lists.as_matrix(queries.excluded.shape[1])

    def columns(
        self, sources: np.ndarray, pairs: sparse.csr_array
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return (m, N_FEATURES) features for the non-zeros of a (q, n) matrix, and their maxima.

        The (q, N_FEATURES) maxima are taken over the nodes that are not neighbours of the source.
        """
        columns = np.empty((pairs.nnz, N_FEATURES), np.float32)
        maxima = np.zeros((len(sources), N_FEATURES), np.float32)
        indptr, targets = pattern(pairs)
        targets = self._extension.originals(targets) if self._extension else targets
        self._run(_gather, _gather_in_parallel, sources, pairs, (indptr, targets, columns, maxima))
        return columns, maxima

    def _run(
        self,
        on_one_thread: Callable[..., None],
        in_parallel: Callable[..., None],
        nodes: np.ndarray,
        pairs: sparse.csr_array | None,
        operands: Operands,
    ) -> None:
        n_nodes = len(self.degrees)
        patch_rows, keys = tuple(x[:0] for x in self._graph), np.empty(0, np.int64)
        if extension := self._extension:
            rows, keys = extension.patch(nodes, pairs)
            patch_rows = _with_probabilities(rows)
            nodes, n_nodes = extension.originals(nodes), extension.n_nodes
        indptr = keys.searchsorted(np.arange(len(nodes) + 1) << 32)
        sources = nodes.astype(np.int32), indptr, keys & 0xFFFFFFFF
        n_threads = get_num_threads() if len(nodes) >= MIN_PARALLEL_SOURCES else 1
        sums, marks = buffers = self._take_buffers(n_threads, n_nodes)
        arguments = (
            self._graph + patch_rows,
            sources,
            operands,
            marks[:n_threads],
            sums[:n_threads],
        )
        if n_threads == 1:
            on_one_thread(*arguments, 0)
        else:
            in_parallel(*arguments)
        self._buffers.append(buffers)

    def _take_buffers(self, n_threads: int, n_nodes: int) -> tuple[np.ndarray, np.ndarray]:
        with suppress(IndexError):
            sums, marks = self._buffers.pop()
            if len(sums) >= n_threads and sums.shape[1] >= n_nodes:
                return sums, marks
        size = n_nodes + SPARE_NODES
        return np.zeros((n_threads, size, N_FEATURES), np.float32), np.zeros(
            (n_threads, 3, size), np.int32
        )


def _with_probabilities(rows: Rows) -> tuple[np.ndarray, ...]:
    return (
        rows.indptr,
        rows.indices.astype(np.int32, copy=False),
        rows.directions,
        rows.probabilities(),
    )


@parallel_kernel
def _retrieve_in_parallel(
    graph: PathGraph, sources: Sources, operands: Operands, marks: np.ndarray, sums: np.ndarray
) -> None:
    for thread in prange(len(sums)):
        _retrieve(graph, sources, operands, marks, sums, int64(thread))


@parallel_kernel
def _gather_in_parallel(
    graph: PathGraph, sources: Sources, operands: Operands, marks: np.ndarray, sums: np.ndarray
) -> None:
    for thread in prange(len(sums)):
        _gather(graph, sources, operands, marks, sums, int64(thread))


# Each thread takes a contiguous range of the sources, and has its own buffers.
@kernel
def _retrieve(
    graph: PathGraph,
    sources: Sources,
    operands: Operands,
    all_marks: np.ndarray,
    all_sums: np.ndarray,
    thread: int,
) -> None:
    excluded_indptr, excluded, ranks, bounds, items = operands
    marks, sums = all_marks[thread], all_sums[thread]
    values = np.empty(items.shape[1], np.float32)
    for query in range(*thread_range(thread, len(all_sums), len(sources[0]))):
        n_reached = _sum_paths(graph, sources, query, sums, marks)
        values[:] = 0
        top = items[query]
        for node in marks[REACHED, :n_reached]:
            if is_ranked(ranks, node) and not is_excluded((excluded_indptr, excluded), query, node):
                for number, column in enumerate(RETRIEVAL_FEATURES):
                    _push_top(
                        node, sums[node, column], top, values, bounds[number], bounds[number + 1]
                    )
        _clear(sources, query, sums, marks, n_reached)


@kernel
def _gather(
    graph: PathGraph,
    sources: Sources,
    operands: Operands,
    all_marks: np.ndarray,
    all_sums: np.ndarray,
    thread: int,
) -> None:
    target_indptr, targets, columns, maxima = operands
    marks, sums = all_marks[thread], all_sums[thread]
    for query in range(*thread_range(thread, len(all_sums), len(sources[0]))):
        n_reached = _sum_paths(graph, sources, query, sums, marks)
        for index in range(target_indptr[query], target_indptr[query + 1]):
            for column in range(N_FEATURES):
                columns[index, column] = sums[targets[index], column]
        # The source and its neighbours were reached first.
        start, stop = _span(graph, marks, sources[0][query])
        for node in marks[REACHED, 1 + stop - start : n_reached]:
            for column in range(N_FEATURES):
                maxima[query, column] = max(maxima[query, column], sums[node, column])
        _clear(sources, query, sums, marks, n_reached)


@inlined
def _span(graph: PathGraph, marks: np.ndarray, node: int) -> tuple[int, int]:
    """Return the range of a node's edges. Those of the patch are numbered after the stored ones."""
    indptr, patch_indptr = graph[0], graph[4]
    row = node - (len(indptr) - 1)
    if row < 0 and len(patch_indptr):
        row = marks[PATCH_ROW, node] - 1
    if row < 0:
        return indptr[node], indptr[node + 1]
    return indptr[-1] + patch_indptr[row], indptr[-1] + patch_indptr[row + 1]


@inlined
def _at(stored: np.ndarray, patch: np.ndarray, edge: int) -> Any:
    return stored[edge] if edge < len(stored) else patch[edge - len(stored)]


@kernel
def _sum_paths(
    graph: PathGraph, sources: Sources, query: int, sums: np.ndarray, marks: np.ndarray
) -> int:
    """Fill the zeroed `sums` with the features from a query's source u. Count the reached nodes."""
    _, indices, directions, probabilities = graph[:4]
    patch_indptr, patch_indices, patch_directions, patch_probabilities = graph[4:]
    source_nodes, indptr, patched_nodes = sources
    for row in range(indptr[query], indptr[query + 1]):
        marks[PATCH_ROW, patched_nodes[row]] = len(patch_indptr) - len(patched_nodes) + row
    u = source_nodes[query]
    first, last = _span(graph, marks, u)
    n_reached = _visit(u, marks, 0)
    for edge_1 in range(first, last):
        w = _at(indices, patch_indices, edge_1)
        n_reached = _visit(w, marks, n_reached)
        sums[w, REVERSE] = _at(directions, patch_directions, edge_1) == BACKWARDS
    for edge_1 in range(first, last):
        start, stop = _span(graph, marks, _at(indices, patch_indices, edge_1))
        degree = stop - start
        adamic_adar = 1 / np.log(max(degree, 2))
        direction_1 = _at(directions, patch_directions, edge_1)
        probability = _at(probabilities, patch_probabilities, edge_1)
        for edge_2 in range(start, stop if degree <= HUB_DEGREE else 0):
            v = _at(indices, patch_indices, edge_2)
            n_reached = _visit(v, marks, n_reached)
            sums[v, COMMON] += 1
            sums[v, ADAMIC_ADAR] += adamic_adar
            sums[v, RESOURCE] += 1 / degree
            sums[v, WEIGHTED] += probability * _at(probabilities, patch_probabilities, edge_2)
            direction_2 = _at(directions, patch_directions, edge_2)
            for bit_1 in range(2):
                for bit_2 in range(2):
                    if (direction_1 >> bit_1) & (direction_2 >> bit_2) & 1:
                        sums[v, DIRECTED + 2 * bit_1 + bit_2] += 1 / degree

    source_degree = last - first
    for w in marks[REACHED, 1 : 1 + source_degree]:
        start, stop = _span(graph, marks, w)
        degree = stop - start
        similarity = sums[w, COMMON] / (degree * np.sqrt(source_degree))
        for edge in range(start, stop if similarity and degree <= HUB_DEGREE else 0):
            sums[_at(indices, patch_indices, edge), SIMILARITY] += similarity

    for x in _frontier(graph, sums, marks, n_reached, RESOURCE):
        start, stop = _span(graph, marks, x)
        degree = stop - start
        walk = sums[x, RESOURCE] / degree
        paths = sums[x, ADAMIC_ADAR] / np.sqrt(degree)
        squared_cosine = sums[x, COMMON] ** 2 / (degree * source_degree)
        for edge in range(start, stop):
            v = _at(indices, patch_indices, edge)
            n_reached = _visit(v, marks, n_reached)
            sums[v, WALK_3] += walk
            sums[v, PATHS_3] += paths
            sums[v, SIMILARITY_3] += squared_cosine

    for x in _frontier(graph, sums, marks, n_reached, WALK_3):
        start, stop = _span(graph, marks, x)
        walk = sums[x, WALK_3] / (stop - start)
        for edge in range(start, stop):
            v = _at(indices, patch_indices, edge)
            n_reached = _visit(v, marks, n_reached)
            sums[v, WALK_4] += walk
    return n_reached


@kernel
def _frontier(
    graph: PathGraph, sums: np.ndarray, marks: np.ndarray, n_reached: int, column: int
) -> np.ndarray:
    """Return the `BEAM_WIDTH` nodes with the largest value of a column divided by √degree."""
    best = np.full(BEAM_WIDTH, -1, np.int32)
    values = np.zeros(BEAM_WIDTH, np.float32)
    for node in marks[REACHED, 1:n_reached]:
        if sums[node, column] > 0:
            start, stop = _span(graph, marks, node)
            if 0 < stop - start <= HUB_DEGREE:
                value = sums[node, column] / np.sqrt(stop - start)
                _push_top(node, value, best, values, 0, BEAM_WIDTH)
    return best[best >= 0]


@inlined
def _visit(node: int, marks: np.ndarray, n_reached: int) -> int:
    if marks[IS_REACHED, node]:
        return n_reached
    marks[IS_REACHED, node] = 1
    marks[REACHED, n_reached] = node
    return n_reached + 1


@inlined
def _push_top(
    node: int, value: float, nodes: np.ndarray, values: np.ndarray, start: int, stop: int
) -> None:
    """Insert a node into nodes[start:stop], sorted by descending value, if it is high enough."""
    position = stop
    while position > start and value > values[position - 1]:
        position -= 1
        if position + 1 < stop:
            nodes[position + 1] = nodes[position]
            values[position + 1] = values[position]
    if position < stop:
        nodes[position] = node
        values[position] = value


@inlined
def _clear(
    sources: Sources, query: int, sums: np.ndarray, marks: np.ndarray, n_reached: int
) -> None:
    _, indptr, patched_nodes = sources
    for row in range(indptr[query], indptr[query + 1]):
        marks[PATCH_ROW, patched_nodes[row]] = 0
    for position in range(n_reached):
        marks[IS_REACHED, marks[REACHED, position]] = 0
        for column in range(N_FEATURES):
            sums[marks[REACHED, position], column] = 0
