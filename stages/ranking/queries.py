"""What a list is asked for, and the nodes that it may hold."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..graph.pairs import hashed

VALUES_AT_ONCE = 2**24


def chunks(count: int, width: int) -> list[slice]:
    """Stretches of `count` rows of that width, each of which holds a bounded number of values."""
    rows = max(1, VALUES_AT_ONCE // width)
    return [slice(start, start + rows) for start in range(0, count, rows)]


def uneven_chunks(widths: np.ndarray) -> list[slice]:
    """As `chunks`, for rows that each have a width of their own."""
    starts = np.unique(widths.cumsum() // VALUES_AT_ONCE, return_index=True)[1]
    return [slice(start, stop) for start, stop in pairwise([*starts, len(widths)])]


def marked(pairs: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    """The matrix with a 1 for each distinct one of (k, 2) rows and columns."""
    matrix = sparse.csr_array((np.ones(len(pairs), np.float32), tuple(pairs.T)), shape)
    matrix.data[:] = 1
    return matrix


def by_source(links: np.ndarray, count: int, symmetric: bool) -> sparse.csr_array:
    """(count, count): (k, 2) links, from both of their ends if they are `symmetric`."""
    return marked(np.r_[links, links[:, ::-1]] if symmetric else links, (count, count))


def rows_of(matrix: sparse.csr_array) -> np.ndarray:
    """(m,): the row of each entry."""
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


class Queries(NamedTuple):
    """q lists to make, in a graph of n nodes.

    nodes:   (q,) whom each is for
    weights: (q, n) what it rests on: that node itself, or a user's items by how well they are liked
    known:   (q, n) the nodes that it leaves out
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
    """Each list rests on its own node, and leaves out that node and its row of the (n, n) links."""
    own = marked(np.column_stack([np.arange(len(nodes)), nodes]), (len(nodes), count))
    return Queries(nodes, own, own if links is None else own + links[nodes])


@dataclass(frozen=True, eq=False)
class Catalogue:
    """The `items` that lists may hold. `popularity` (n,) counts the known links to each node."""

    items: range
    popularity: np.ndarray

    @cached_property
    def by_popularity(self) -> np.ndarray:
        """The items, the most popular first. Ties fall by chance, since ids may follow the data."""
        items = np.array(self.items, np.int32)
        return items[np.lexsort([hashed(items), -self.popularity[items]])]

    @cached_property
    def places(self) -> np.ndarray:
        """(n,) int32: each item's position in `by_popularity`, and −1 for any other node."""
        places = np.full(len(self.popularity), -1, np.int32)
        places[self.by_popularity] = np.arange(len(self.items))
        return places
