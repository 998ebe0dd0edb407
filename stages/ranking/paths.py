"""The short paths from a source u to each node v, along edges in either direction.

With w a common neighbour and d the degree, the columns are sums over w of

    COMMON        1
    ADAMIC_ADAR   1 / log d_w
    RESOURCE      1 / d_w
    WEIGHTED      the chance of the walk u, w, v, by the logarithms of the weights
    CLOSE         the cosine between the neighbours of u and those of w, over √d_w
    DIRECTED…     1 / d_w, apart for each direction of the two edges

and then sums over the paths of three and four edges. Those go on from a few nodes only, the ones
most like u. A node that is a hub passes nothing on.
"""

import numpy as np
from numba import get_num_threads, prange
from scipy import sparse

from ..graph.record import Adjacency
from ..ops.cpu.jit import inlined, kernel, parallel_kernel
from .lists import empty_lists
from .queries import Catalogue, Queries

COMMON, ADAMIC_ADAR, RESOURCE, WEIGHTED, CLOSE, DIRECTED = range(6)
WALK_3, PATHS_3, ALIKE_3, WALK_4, REVERSE = range(DIRECTED + 4, DIRECTED + 9)
COLUMNS = REVERSE + 1
# Candidates are the best by each of these, with that share of the number that is wanted.
RETRIEVED = np.array([RESOURCE, WALK_3, PATHS_3, WALK_4])
SHARES = np.array([1.0, 0.5, 0.25, 0.25])
FRONTIER = 48
HUB = 10_000
FORWARDS = 1
BACKWARDS = 2
# A CSR's `indptr` and `indices`, and each entry's directions and its chance in a walk.
PathGraph = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


class Paths:
    """Of one graph. `degrees` (n,) counts each node's neighbours."""

    def __init__(self, edges: Adjacency) -> None:
        received = sparse.csr_array(
            (np.ones(len(edges.indices), np.int8), edges.indices, edges.indptr),
            (edges.node_count, edges.node_count),
        )
        directions = sparse.csr_array(FORWARDS * received.T + BACKWARDS * received)
        directions.sort_indices()
        # The 1 keeps an edge of weight 0 in the matrix, so that the two have the same entries.
        weights = edges.to_scipy().copy()
        weights.data = 1 + np.log1p(weights.data)
        weights = sparse.csr_array(weights.maximum(weights.T))
        weights.sort_indices()
        weights.data -= 1 - 1e-6
        self.degrees = np.diff(directions.indptr)
        chances = weights.data / np.repeat(weights.sum(axis=1), self.degrees)
        self._graph = (
            directions.indptr.astype(np.int64),
            directions.indices.astype(np.int32),
            directions.data.astype(np.int8),
            chances.astype(np.float32),
        )
        self._sums = np.zeros((get_num_threads(), edges.node_count, COLUMNS), np.float32)

    def candidates(self, queries: Queries, catalogue: Catalogue, count: int) -> sparse.csr_array:
        """(q, n): up to twice `count` items for each query, and usually about that many."""
        bounds = np.r_[0, np.ceil(SHARES * count).cumsum()].astype(np.int64)
        lists = empty_lists(queries.size, bounds[-1])
        known = queries.known.indptr.astype(np.int64), queries.known.indices.astype(np.int32)
        sources = queries.nodes.astype(np.int32)
        places = catalogue.places
        _retrieve_all(self._graph, self._sums, sources, *known, places, bounds, lists.items)
        return lists.as_matrix(len(self.degrees))

    def columns(
        self, sources: np.ndarray, asked: sparse.csr_array
    ) -> tuple[np.ndarray, np.ndarray]:
        """(m, COLUMNS) for the entries of a (q, n) matrix, and (q, COLUMNS) their peaks.

        A peak is the largest value among the nodes that are no neighbours of the source.
        """
        entries = asked.indptr.astype(np.int64), asked.indices.astype(np.int32)
        columns = np.empty((asked.nnz, COLUMNS), np.float32)
        peaks = np.zeros((len(sources), COLUMNS), np.float32)
        _read_all(self._graph, self._sums, sources.astype(np.int32), *entries, columns, peaks)
        return columns, peaks


@parallel_kernel
def _retrieve_all(
    graph: PathGraph,
    sums: np.ndarray,
    sources: np.ndarray,
    known_indptr: np.ndarray,
    known: np.ndarray,
    places: np.ndarray,
    bounds: np.ndarray,
    items: np.ndarray,
) -> None:
    for thread in prange(len(sums)):
        first = len(sources) * thread // len(sums)
        last = len(sources) * (thread + 1) // len(sums)
        own = sources[first:last]
        _retrieve(
            graph, sums[thread], own, known_indptr[first:], known, places, bounds, items[first:]
        )


@parallel_kernel
def _read_all(
    graph: PathGraph,
    sums: np.ndarray,
    sources: np.ndarray,
    asked_indptr: np.ndarray,
    asked: np.ndarray,
    columns: np.ndarray,
    peaks: np.ndarray,
) -> None:
    for thread in prange(len(sums)):
        first = len(sources) * thread // len(sums)
        last = len(sources) * (thread + 1) // len(sums)
        own = sources[first:last]
        _read(graph, sums[thread], own, asked_indptr[first:], asked, columns, peaks[first:])


@kernel
def _retrieve(
    graph: PathGraph,
    sums: np.ndarray,
    sources: np.ndarray,
    known_indptr: np.ndarray,
    known: np.ndarray,
    places: np.ndarray,
    bounds: np.ndarray,
    items: np.ndarray,
) -> None:
    reached = np.empty(len(sums), np.int32)
    is_reached = np.zeros(len(sums), np.bool_)
    barred_for = np.full(len(sums), -1, np.int32)
    values = np.empty(items.shape[1], np.float32)
    for query, source in enumerate(sources):
        count = _spread(graph, source, sums, reached, is_reached)
        barred_for[known[known_indptr[query] : known_indptr[query + 1]]] = query
        values[:] = 0
        own = items[query]
        for node in reached[:count]:
            if places[node] >= 0 and barred_for[node] != query:
                for number, column in enumerate(RETRIEVED):
                    _keep(node, sums[node, column], own, values, bounds[number], bounds[number + 1])
        _clear(sums, reached, is_reached, count)


@kernel
def _read(
    graph: PathGraph,
    sums: np.ndarray,
    sources: np.ndarray,
    asked_indptr: np.ndarray,
    asked: np.ndarray,
    columns: np.ndarray,
    peaks: np.ndarray,
) -> None:
    indptr = graph[0]
    reached = np.empty(len(sums), np.int32)
    is_reached = np.zeros(len(sums), np.bool_)
    for query, source in enumerate(sources):
        count = _spread(graph, source, sums, reached, is_reached)
        for entry in range(asked_indptr[query], asked_indptr[query + 1]):
            for column in range(COLUMNS):
                columns[entry, column] = sums[asked[entry], column]
        # The source and its neighbours were reached first.
        for node in reached[1 + indptr[source + 1] - indptr[source] : count]:
            for column in range(COLUMNS):
                peaks[query, column] = max(peaks[query, column], sums[node, column])
        _clear(sums, reached, is_reached, count)


@kernel
def _spread(
    graph: PathGraph,
    u: int,
    sums: np.ndarray,
    reached: np.ndarray,
    is_reached: np.ndarray,
) -> int:
    """Add the paths from u to `sums`, which are 0. Returns how many nodes it has `reached`."""
    indptr, indices, directions, chances = graph
    count = _reach(u, reached, is_reached, 0)
    for first in range(indptr[u], indptr[u + 1]):
        count = _reach(indices[first], reached, is_reached, count)
        sums[indices[first], REVERSE] = directions[first] == BACKWARDS
    for first in range(indptr[u], indptr[u + 1]):
        w = indices[first]
        degree = indptr[w + 1] - indptr[w]
        rarity = 1 / np.log(max(degree, 2))
        for second in range(indptr[w], indptr[w + 1] if degree <= HUB else 0):
            v = indices[second]
            count = _reach(v, reached, is_reached, count)
            sums[v, COMMON] += 1
            sums[v, ADAMIC_ADAR] += rarity
            sums[v, RESOURCE] += 1 / degree
            sums[v, WEIGHTED] += chances[first] * chances[second]
            for one in range(2):
                for other in range(2):
                    if (directions[first] >> one) & (directions[second] >> other) & 1:
                        sums[v, DIRECTED + 2 * one + other] += 1 / degree

    own_degree = indptr[u + 1] - indptr[u]
    for w in indices[indptr[u] : indptr[u + 1]]:
        degree = indptr[w + 1] - indptr[w]
        closeness = sums[w, COMMON] / (degree * np.sqrt(own_degree))
        for v in indices[indptr[w] : indptr[w + 1] if closeness and degree <= HUB else 0]:
            sums[v, CLOSE] += closeness

    for x in _frontier(indptr, sums, reached[1:count], RESOURCE):
        degree = indptr[x + 1] - indptr[x]
        walk = sums[x, RESOURCE] / degree
        paths = sums[x, ADAMIC_ADAR] / np.sqrt(degree)
        alike = sums[x, COMMON] ** 2 / (degree * own_degree)
        for v in indices[indptr[x] : indptr[x + 1]]:
            count = _reach(v, reached, is_reached, count)
            sums[v, WALK_3] += walk
            sums[v, PATHS_3] += paths
            sums[v, ALIKE_3] += alike

    for x in _frontier(indptr, sums, reached[1:count], WALK_3):
        walk = sums[x, WALK_3] / (indptr[x + 1] - indptr[x])
        for v in indices[indptr[x] : indptr[x + 1]]:
            count = _reach(v, reached, is_reached, count)
            sums[v, WALK_4] += walk
    return count


@kernel
def _frontier(indptr: np.ndarray, sums: np.ndarray, nodes: np.ndarray, column: int) -> np.ndarray:
    """The nodes with the most in a column, for the root of their degree."""
    best = np.full(FRONTIER, -1, np.int32)
    values = np.zeros(FRONTIER, np.float32)
    for node in nodes:
        degree = indptr[node + 1] - indptr[node]
        if sums[node, column] > 0 and degree <= HUB:
            _keep(node, sums[node, column] / np.sqrt(degree), best, values, 0, FRONTIER)
    return best[best >= 0]


@inlined
def _reach(node: int, reached: np.ndarray, is_reached: np.ndarray, count: int) -> int:
    if is_reached[node]:
        return count
    is_reached[node] = True
    reached[count] = node
    return count + 1


@inlined
def _keep(
    node: int, value: float, nodes: np.ndarray, values: np.ndarray, start: int, stop: int
) -> None:
    """Put a node among those from `start` to `stop`, whose values fall, if it belongs there."""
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
def _clear(sums: np.ndarray, reached: np.ndarray, is_reached: np.ndarray, count: int) -> None:
    for position in range(count):
        is_reached[reached[position]] = False
        for column in range(COLUMNS):
            sums[reached[position], column] = 0
