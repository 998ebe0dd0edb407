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

import numpy as np
from numba import int64, prange
from scipy import sparse

from ..graph.record import Adjacency
from ..ops.cpu.jit import inlined, kernel, parallel_kernel
from ..ops.cpu.threads import get_num_threads
from .queries import Catalogue, Queries
from .scorer import empty_lists, pattern

COMMON, ADAMIC_ADAR, RESOURCE, WEIGHTED, SIMILARITY, DIRECTED = range(6)
WALK_3, PATHS_3, SIMILARITY_3, WALK_4, REVERSE = range(DIRECTED + 4, DIRECTED + 9)
N_FEATURES = REVERSE + 1
# The i-th of these features supplies the top FRACTIONS[i] · `n_candidates` nodes.
RETRIEVAL_FEATURES = np.array([RESOURCE, WALK_3, PATHS_3, WALK_4])
FRACTIONS = np.array([1.0, 0.5, 0.25, 0.25])
BEAM_WIDTH = 48
HUB_DEGREE = 10_000
# The bits that record in which directions an edge of the symmetrised graph exists.
FORWARDS = 1
BACKWARDS = 2
# The symmetrised graph's `indptr` and `indices`, and each edge's directions and walk probability.
PathGraph = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
# The further inputs and outputs that a parallel kernel passes on to each thread.
Operands = tuple[np.ndarray, ...]


class Paths:
    """Computes the path features of one graph. `degrees` (n,) counts each node's neighbours."""

    def __init__(self, edges: Adjacency) -> None:
        ones = np.ones(len(edges.indices), np.int8)
        incoming = sparse.csr_array((ones, edges.indices, edges.indptr), (edges.n_nodes,) * 2)
        directions = sparse.csr_array(FORWARDS * incoming.T + BACKWARDS * incoming)
        directions.sort_indices()
        # Adding 1 keeps edges of weight 0, so that both matrices have the same non-zeros.
        weights = edges.to_scipy().copy()
        weights.data = 1 + np.log1p(weights.data)
        weights = sparse.csr_array(weights.maximum(weights.T))
        weights.sort_indices()
        weights.data -= 1 - 1e-6
        self.degrees = np.diff(directions.indptr)
        probabilities = weights.data / np.repeat(weights.sum(axis=1), self.degrees)
        values = directions.data.astype(np.int8), probabilities.astype(np.float32)
        self._graph = (*pattern(directions), *values)
        self._sums = np.zeros((get_num_threads(), edges.n_nodes, N_FEATURES), np.float32)

    def candidates(
        self, queries: Queries, catalogue: Catalogue, n_candidates: int
    ) -> sparse.csr_array:
        """Return (q, n) candidates: about `n_candidates` for each query, and at most twice that."""
        bounds = np.r_[0, np.ceil(FRACTIONS * n_candidates).cumsum()].astype(np.int64)
        lists = empty_lists(queries.size, bounds[-1])
        operands = (*pattern(queries.excluded), catalogue.popularity_ranks, bounds, lists.items)
        _retrieve_in_parallel(self._graph, self._sums, queries.nodes.astype(np.int32), operands)
        return lists.as_matrix(len(self.degrees))

    def columns(
        self, sources: np.ndarray, pairs: sparse.csr_array
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return (m, N_FEATURES) features for the non-zeros of a (q, n) matrix, and their maxima.

        The (q, N_FEATURES) maxima are taken over the nodes that are not neighbours of the source.
        """
        columns = np.empty((pairs.nnz, N_FEATURES), np.float32)
        maxima = np.zeros((len(sources), N_FEATURES), np.float32)
        operands = (*pattern(pairs), columns, maxima)
        _gather_in_parallel(self._graph, self._sums, sources.astype(np.int32), operands)
        return columns, maxima


@parallel_kernel
def _retrieve_in_parallel(
    graph: PathGraph, sums: np.ndarray, sources: np.ndarray, operands: Operands
) -> None:
    for thread in prange(len(sums)):
        _retrieve(graph, sums, sources, operands, int64(thread))


@parallel_kernel
def _gather_in_parallel(
    graph: PathGraph, sums: np.ndarray, sources: np.ndarray, operands: Operands
) -> None:
    for thread in prange(len(sums)):
        _gather(graph, sums, sources, operands, int64(thread))


# Each thread takes a contiguous range of the sources, and has its own (n, N_FEATURES) buffer.
@kernel
def _retrieve(
    graph: PathGraph, buffers: np.ndarray, sources: np.ndarray, operands: Operands, thread: int
) -> None:
    excluded_indptr, excluded, ranks, bounds, items = operands
    sums = buffers[thread]
    reached = np.empty(len(sums), np.int32)
    is_reached = np.zeros(len(sums), np.bool_)
    excluded_for = np.full(len(sums), -1, np.int32)
    values = np.empty(items.shape[1], np.float32)
    for query in range(*_thread_bounds(len(sources), thread, len(buffers))):
        n_reached = _sum_paths(graph, sources[query], sums, reached, is_reached)
        excluded_for[excluded[excluded_indptr[query] : excluded_indptr[query + 1]]] = query
        values[:] = 0
        top = items[query]
        for node in reached[:n_reached]:
            if ranks[node] >= 0 and excluded_for[node] != query:
                for number, column in enumerate(RETRIEVAL_FEATURES):
                    _push_top(
                        node, sums[node, column], top, values, bounds[number], bounds[number + 1]
                    )
        _clear(sums, reached, is_reached, n_reached)


@kernel
def _gather(
    graph: PathGraph, buffers: np.ndarray, sources: np.ndarray, operands: Operands, thread: int
) -> None:
    target_indptr, targets, columns, maxima = operands
    indptr = graph[0]
    sums = buffers[thread]
    reached = np.empty(len(sums), np.int32)
    is_reached = np.zeros(len(sums), np.bool_)
    for query in range(*_thread_bounds(len(sources), thread, len(buffers))):
        source = sources[query]
        n_reached = _sum_paths(graph, source, sums, reached, is_reached)
        for index in range(target_indptr[query], target_indptr[query + 1]):
            for column in range(N_FEATURES):
                columns[index, column] = sums[targets[index], column]
        # The source and its neighbours were reached first.
        for node in reached[1 + indptr[source + 1] - indptr[source] : n_reached]:
            for column in range(N_FEATURES):
                maxima[query, column] = max(maxima[query, column], sums[node, column])
        _clear(sums, reached, is_reached, n_reached)


@inlined
def _thread_bounds(n_queries: int, thread: int, n_threads: int) -> tuple[int, int]:
    return n_queries * thread // n_threads, n_queries * (thread + 1) // n_threads


@kernel
def _sum_paths(
    graph: PathGraph, u: int, sums: np.ndarray, reached: np.ndarray, is_reached: np.ndarray
) -> int:
    """Fill the zeroed `sums` with the features from u. Return the number of `reached` nodes."""
    indptr, indices, directions, probabilities = graph
    n_reached = _visit(u, reached, is_reached, 0)
    for edge_1 in range(indptr[u], indptr[u + 1]):
        n_reached = _visit(indices[edge_1], reached, is_reached, n_reached)
        sums[indices[edge_1], REVERSE] = directions[edge_1] == BACKWARDS
    for edge_1 in range(indptr[u], indptr[u + 1]):
        w = indices[edge_1]
        degree = indptr[w + 1] - indptr[w]
        adamic_adar = 1 / np.log(max(degree, 2))
        for edge_2 in range(indptr[w], indptr[w + 1] if degree <= HUB_DEGREE else 0):
            v = indices[edge_2]
            n_reached = _visit(v, reached, is_reached, n_reached)
            sums[v, COMMON] += 1
            sums[v, ADAMIC_ADAR] += adamic_adar
            sums[v, RESOURCE] += 1 / degree
            sums[v, WEIGHTED] += probabilities[edge_1] * probabilities[edge_2]
            for bit_1 in range(2):
                for bit_2 in range(2):
                    if (directions[edge_1] >> bit_1) & (directions[edge_2] >> bit_2) & 1:
                        sums[v, DIRECTED + 2 * bit_1 + bit_2] += 1 / degree

    source_degree = indptr[u + 1] - indptr[u]
    for w in indices[indptr[u] : indptr[u + 1]]:
        degree = indptr[w + 1] - indptr[w]
        similarity = sums[w, COMMON] / (degree * np.sqrt(source_degree))
        for v in indices[indptr[w] : indptr[w + 1] if similarity and degree <= HUB_DEGREE else 0]:
            sums[v, SIMILARITY] += similarity

    for x in _frontier(indptr, sums, reached[1:n_reached], RESOURCE):
        degree = indptr[x + 1] - indptr[x]
        walk = sums[x, RESOURCE] / degree
        paths = sums[x, ADAMIC_ADAR] / np.sqrt(degree)
        squared_cosine = sums[x, COMMON] ** 2 / (degree * source_degree)
        for v in indices[indptr[x] : indptr[x + 1]]:
            n_reached = _visit(v, reached, is_reached, n_reached)
            sums[v, WALK_3] += walk
            sums[v, PATHS_3] += paths
            sums[v, SIMILARITY_3] += squared_cosine

    for x in _frontier(indptr, sums, reached[1:n_reached], WALK_3):
        walk = sums[x, WALK_3] / (indptr[x + 1] - indptr[x])
        for v in indices[indptr[x] : indptr[x + 1]]:
            n_reached = _visit(v, reached, is_reached, n_reached)
            sums[v, WALK_4] += walk
    return n_reached


@kernel
def _frontier(indptr: np.ndarray, sums: np.ndarray, nodes: np.ndarray, column: int) -> np.ndarray:
    """Return the `BEAM_WIDTH` nodes with the largest value of a column divided by √degree."""
    best = np.full(BEAM_WIDTH, -1, np.int32)
    values = np.zeros(BEAM_WIDTH, np.float32)
    for node in nodes:
        degree = indptr[node + 1] - indptr[node]
        if sums[node, column] > 0 and degree <= HUB_DEGREE:
            _push_top(node, sums[node, column] / np.sqrt(degree), best, values, 0, BEAM_WIDTH)
    return best[best >= 0]


@inlined
def _visit(node: int, reached: np.ndarray, is_reached: np.ndarray, n_reached: int) -> int:
    if is_reached[node]:
        return n_reached
    is_reached[node] = True
    reached[n_reached] = node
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
def _clear(sums: np.ndarray, reached: np.ndarray, is_reached: np.ndarray, n_reached: int) -> None:
    for position in range(n_reached):
        is_reached[reached[position]] = False
        for column in range(N_FEATURES):
            sums[reached[position], column] = 0
