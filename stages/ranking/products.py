"""Scores that are a product of matrices, which is never formed whole."""

from collections.abc import Sequence
from functools import cache, cached_property, reduce
from operator import matmul

import numpy as np
from scipy import sparse

from ..graph.record import FeatureMatrix
from ..ops.cpu.jit import kernel
from ..ops.dots import row_dots
from .lists import Lists, best_of, empty_lists, filled, joined
from .queries import Catalogue, Queries, chunks, rows_of, uneven_chunks
from .scorer import Scorer

# The items that an exact method offers to a reranker, at least.
OFFERED = 50
CsrArrays = tuple[np.ndarray, np.ndarray, np.ndarray]


class Product(Scorer):
    """S = W F₁ F₂ …, with W the queries' weights. Each factor is sparse or dense.

    An item is listed only if its score is above `floor`, since 0 stands for no evidence.
    """

    floor = 0.0

    def __init__(self, factors: Sequence[FeatureMatrix]) -> None:
        self.factors = factors
        self._is_sparse = all(map(sparse.issparse, factors))
        self._last_for = cache(lambda items: factors[-1][:, items.start : items.stop])

    def embedded(self, queries: Queries) -> FeatureMatrix:
        """(q, width): the product up to the last factor."""
        return reduce(matmul, self.factors[:-1], queries.weights)

    def rows(self, queries: Queries, items: range) -> np.ndarray:
        """(q, items) float32: all scores."""
        parts = map(queries.take, self._chunks(queries, len(items)))
        return np.concatenate(
            [_dense(self.embedded(some) @ self._last_for(items)) for some in parts]
        )

    def candidates(self, queries: Queries, catalogue: Catalogue, k: int) -> sparse.csr_array:
        return self.best(queries, catalogue, max(k, OFFERED)).as_matrix(queries.known.shape[1])

    def best(self, queries: Queries, catalogue: Catalogue, k: int) -> Lists:
        """Exact, among all items."""
        parts = map(queries.take, self._chunks(queries, len(catalogue.items)))
        lists = (
            best_of(self._all(some, catalogue.items), some, catalogue, k, self.floor)
            for some in parts
        )
        return joined(lists, k)

    def scores(self, queries: Queries, asked: sparse.csr_array) -> np.ndarray:
        right = self._by_item
        scores = [np.empty(0, np.float32)]
        for part in self._chunks(queries, 1):
            left = self.embedded(queries.take(part))
            pairs = rows_of(asked[part]), asked[part].indices.astype(np.int64)
            if isinstance(right, np.ndarray):
                scores.append(row_dots(_dense(left), right, *pairs))
            else:
                operands = (*_arrays(sparse.csr_array(left)), *self._sparse_by_item)
                scores.append(_sparse_dots(*operands, right.shape[1], *pairs))
        return np.concatenate(scores)

    def _all(self, queries: Queries, items: range) -> FeatureMatrix:
        """As `best_of` takes them."""
        left = self.embedded(queries)
        return left @ self.factors[-1] if self._is_sparse else _dense(left @ self._last_for(items))

    def _chunks(self, queries: Queries, items: int) -> list[slice]:
        """Stretches of the queries, whose products hold a bounded number of values on the way."""
        if not self._is_sparse:
            return chunks(queries.size, max(items, *(f.shape[1] for f in self.factors[:-1])))
        paths = (queries.weights != 0) @ self._paths
        return uneven_chunks(paths.clip(max=len(self._paths)))

    @cached_property
    def _paths(self) -> np.ndarray:
        """(n,): the ways through all factors from each node."""
        paths = np.ones(self.factors[-1].shape[1])
        for factor in reversed(self.factors):
            paths = (factor != 0) @ paths
        return paths

    @cached_property
    def _by_item(self) -> FeatureMatrix:
        last = self.factors[-1].T
        return _dense(last) if isinstance(last, np.ndarray) else sparse.csr_array(last)

    @cached_property
    def _sparse_by_item(self) -> CsrArrays:
        return _arrays(self._by_item)


class Popular(Product):
    """A product of a column and a row of popularity, under which all lists have one order."""

    def best(self, queries: Queries, catalogue: Catalogue, k: int) -> Lists:
        items = filled(empty_lists(queries.size, k), queries, catalogue).items
        counts = np.where(items < 0, 0, catalogue.popularity[items])
        return Lists(items, np.where(counts > 0, counts, -np.inf).astype(np.float32))


def _dense(matrix: FeatureMatrix) -> np.ndarray:
    dense = matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
    return np.require(dense, np.float32, ["C", "W"])


def _arrays(matrix: sparse.csr_array) -> CsrArrays:
    return (
        np.require(matrix.indptr, np.int64, "W"),
        np.require(matrix.indices, np.int32, "W"),
        np.require(matrix.data, np.float32, "W"),
    )


@kernel
def _sparse_dots(
    left_indptr: np.ndarray,
    left_indices: np.ndarray,
    left_values: np.ndarray,
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    width: int,
    rows: np.ndarray,
    items: np.ndarray,
) -> np.ndarray:
    """`rows` ascend, so that each is spread out once."""
    dots = np.empty(len(rows), np.float32)
    spread = np.zeros(width, np.float32)
    start = stop = 0
    for pair, row in enumerate(rows):
        if not pair or row != rows[pair - 1]:
            spread[left_indices[start:stop]] = 0
            start = left_indptr[row]
            stop = left_indptr[row + 1]
            spread[left_indices[start:stop]] = left_values[start:stop]
        total = np.float32(0)
        for entry in range(indptr[items[pair]], indptr[items[pair] + 1]):
            total += spread[indices[entry]] * values[entry]
        dots[pair] = total
    return dots
