"""Retrieval queries, the catalogue of items, and the sparse matrices that describe them."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..graph.pairs import hashed

VALUES_AT_ONCE = 2**24


def chunks(count: int, width: int) -> list[slice]:
    """Slice `count` rows of this width into chunks of about `VALUES_AT_ONCE` values."""
    rows = max(1, VALUES_AT_ONCE // width)
    return [slice(start, start + rows) for start in range(0, count, rows)]


def uneven_chunks(widths: np.ndarray) -> list[slice]:
    """Slice rows of different widths into chunks of about `VALUES_AT_ONCE` values."""
    starts = np.unique(widths.cumsum() // VALUES_AT_ONCE, return_index=True)[1]
    return [slice(start, stop) for start, stop in pairwise([*starts, len(widths)])]


def marked(pairs: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    """Build the binary matrix with a 1 at each of the (k, 2) row and column indices."""
    matrix = sparse.csr_array((np.ones(len(pairs), np.float32), tuple(pairs.T)), shape)
    matrix.data[:] = 1
    return matrix


def by_source(links: np.ndarray, count: int, symmetric: bool) -> sparse.csr_array:
    """Build the binary adjacency matrix of (k, 2) links, in both directions if `symmetric`."""
    return marked(np.r_[links, links[:, ::-1]] if symmetric else links, (count, count))


def rows_of(matrix: sparse.csr_array) -> np.ndarray:
    """Return the row index of each non-zero."""
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


class Queries(NamedTuple):
    """A batch of q queries, each for one ranked list, in a graph of n nodes.

    nodes:   (q,) the source node or user
    weights: (q, n) the query vector: the node itself, or the user's items weighted by preference
    known:   (q, n) the nodes to exclude from the list
    """

    nodes: np.ndarray
    weights: sparse.csr_array
    known: sparse.csr_array

    @property
    def size(self) -> int:
        return len(self.nodes)

    def take(self, rows: slice | np.ndarray) -> "Queries":
        return Queries(self.nodes[rows], self.weights[rows], self.known[rows])


def of_nodes(nodes: np.ndarray, count: int, links: sparse.csr_array | None = None) -> Queries:
    """Build a query for each node. It excludes that node and its row of the (n, n) `links`."""
    identity = marked(np.column_stack([np.arange(len(nodes)), nodes]), (len(nodes), count))
    return Queries(nodes, identity, identity if links is None else identity + links[nodes])


@dataclass(frozen=True, eq=False)
class Catalogue:
    """The `items` that can be ranked. `popularity` (n,) counts the known links to each node."""

    items: range
    popularity: np.ndarray

    @cached_property
    def by_popularity(self) -> np.ndarray:
        """The items, most popular first. A hash breaks ties, because the ids' order may leak."""
        items = np.array(self.items, np.int32)
        return items[np.lexsort([hashed(items), -self.popularity[items]])]

    @cached_property
    def popularity_ranks(self) -> np.ndarray:
        """Each item's index in `by_popularity`, as (n,) int32. Other nodes have −1."""
        ranks = np.full(len(self.popularity), -1, np.int32)
        ranks[self.by_popularity] = np.arange(len(self.items))
        return ranks
