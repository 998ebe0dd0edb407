"""Retrieval queries, the catalogue of items, and the sparse matrices that describe them."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..graph.pairs import hash_keys, pair_keys
from .matrices import as_operand, from_arrays, sparse_product

VALUES_AT_ONCE = 2**24


def chunks(n_rows: int, width: int) -> list[slice]:
    """Slice `n_rows` rows of this width into chunks of about `VALUES_AT_ONCE` values."""
    chunk_size = max(1, VALUES_AT_ONCE // width)
    return [slice(start, start + chunk_size) for start in range(0, n_rows, chunk_size)]


def uneven_chunks(widths: np.ndarray) -> list[slice]:
    """Slice rows of different widths into chunks of about `VALUES_AT_ONCE` values."""
    starts = np.unique(widths.cumsum() // VALUES_AT_ONCE, return_index=True)[1]
    return [slice(start, stop) for start, stop in pairwise([*starts, len(widths)])]


def binary_matrix(pairs: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    """Build the binary matrix with a 1 at each of the (k, 2) row and column indices."""
    matrix = sparse.csr_array((np.ones(len(pairs), np.float32), tuple(pairs.T)), shape)
    matrix.data[:] = 1
    return matrix


def link_matrix(links: np.ndarray, n_nodes: int, symmetric: bool) -> sparse.csr_array:
    """Build the binary adjacency matrix of (k, 2) links, in both directions if `symmetric`."""
    links = np.r_[links, links[:, ::-1]] if symmetric else links
    return as_operand(binary_matrix(links, (n_nodes, n_nodes)))


def row_indices(matrix: sparse.csr_array) -> np.ndarray:
    """Return the row index of each non-zero."""
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


class Queries(NamedTuple):
    """A batch of q queries, each for one ranked list, in a graph of n nodes.

    nodes:    (q,) the source node or user
    weights:  (q, n) the query vector: the node itself, or the user's items weighted by preference
    excluded: (q, n) the nodes that may not be listed
    """

    nodes: np.ndarray
    weights: sparse.csr_array
    excluded: sparse.csr_array

    @property
    def size(self) -> int:
        return len(self.nodes)

    @property
    def has_preference(self) -> np.ndarray:
        """The (q,) mask of the queries that have a positive weight."""
        rows = row_indices(self.weights)[self.weights.data > 0]
        return np.bincount(rows, minlength=self.size) > 0

    def take(self, rows: slice | np.ndarray) -> "Queries":
        if np.array_equal(every_row := np.arange(self.size), every_row[rows]):
            return self
        return Queries(self.nodes[rows], self.weights[rows], self.excluded[rows])


def node_queries(nodes: np.ndarray, n_nodes: int, links: sparse.csr_array | None = None) -> Queries:
    """Build a query for each node. It excludes that node and its row of the (n, n) `links`."""
    ones = np.ones(len(nodes), np.float32)
    identity = from_arrays((np.arange(len(nodes) + 1), nodes, ones), n_nodes)
    return Queries(
        nodes,
        identity,
        identity if links is None else identity + sparse_product(identity, links).sorted_indices(),
    )


@dataclass(frozen=True, eq=False)
class Catalogue:
    """The `items` that can be ranked. `popularity` (n,) counts the known links to each node.

    With an `order`, only its items are ranked, and it replaces their order by popularity.
    """

    items: range
    popularity: np.ndarray
    order: np.ndarray | None = None

    @cached_property
    def by_popularity(self) -> np.ndarray:
        """The items, most popular first. A hash breaks ties, because the ids' order may leak."""
        if self.order is not None:
            return self.order
        items = np.arange(self.items.start, self.items.stop, dtype=np.int32)
        return items[np.lexsort([hash_keys(items), -self.popularity[items]])]

    @cached_property
    def popularity_ranks(self) -> np.ndarray:
        """Each item's index in `by_popularity`, as (n,) int32. Other nodes have −1."""
        ranks = np.full(len(self.popularity), -1, np.int32)
        ranks[self.by_popularity] = np.arange(len(self.by_popularity))
        return ranks


def preferences(
    pairs: np.ndarray, weights: np.ndarray | None, liked: float | None, shape: tuple[int, int]
) -> sparse.csr_array:
    """Return the user–item preferences, from (k, 2) interactions in order of time.

    With `liked`, the weights are ratings, and a pair's last rating r becomes 2 r / liked − 1. That
    is at least 1 if it is liked, and negative if r < liked / 2. Otherwise a pair's weights, each 1
    by default, add up to t, which becomes log₂(1 + t).
    """
    weights = np.ones(len(pairs), np.float32) if weights is None else weights
    if liked is None:
        totals = sparse.csr_array((weights, tuple(pairs.T)), shape, np.float32)
        totals.data = np.log2(1 + totals.data)
        return totals
    last_rows = len(pairs) - 1 - np.unique(pair_keys(pairs, True)[::-1], return_index=True)[1]
    values = 2 * weights[last_rows] / np.float32(liked) - 1
    return sparse.csr_array((values, tuple(pairs[last_rows].T)), shape, np.float32)


def is_liked(values: np.ndarray, liked: float | None) -> np.ndarray:
    """Return the mask of the values from `preferences` that count as liked."""
    return values > 0 if liked is None else values >= 1
