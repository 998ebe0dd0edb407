"""Scorers whose score matrix is a product of factors, which is computed in chunks."""

from collections.abc import Sequence
from functools import cache, cached_property, reduce
from operator import matmul
from typing import Any

import numpy as np
from scipy import sparse

from ..graph.record import FeatureMatrix
from ..ops.cpu.jit import kernel
from ..ops.dots import row_dots
from .queries import Catalogue, Queries, chunks, row_indices, uneven_chunks
from .scorer import Lists, Scorer, concatenate_lists, empty_lists, fill_with_popular, pattern, top_k

# An exact scorer gives a reranker at least this many candidates.
MIN_CANDIDATES = 50
CsrArrays = tuple[np.ndarray, np.ndarray, np.ndarray]
# Up to this many scores in all, comparing every pair is quicker than building a graph index.
MAX_EXACT_SCORES = 10**10
HNSW_LINKS = 32  # the degree M of the HNSW graph


class ProductScorer(Scorer):
    """Scores S = W F₁ F₂ …, where W holds the query vectors and each factor is sparse or dense.

    An item is listed only if its score is above `floor`, since 0 means no evidence.
    """

    floor = 0.0

    def __init__(self, factors: Sequence[FeatureMatrix]) -> None:
        self.factors = factors
        self._is_sparse = all(map(sparse.issparse, factors))
        self._last_factor = cache(lambda items: factors[-1][:, items.start : items.stop])

    def embed_queries(self, queries: Queries) -> FeatureMatrix:
        """Return the (q, width) query embeddings: the product without the last factor."""
        return reduce(matmul, self.factors[:-1], queries.weights)

    def rows(self, queries: Queries, items: range) -> np.ndarray:
        """Return the (q, items) float32 scores of all items."""
        batches = map(queries.take, self._chunks(queries, len(items)))
        factor = self._last_factor(items)
        return np.concatenate([_dense(self.embed_queries(batch) @ factor) for batch in batches])

    def candidates(self, queries: Queries, catalogue: Catalogue, k: int) -> sparse.csr_array:
        lists = self.best_items(queries, catalogue, max(k, MIN_CANDIDATES))
        return lists.as_matrix(queries.excluded.shape[1])

    def best_items(self, queries: Queries, catalogue: Catalogue, k: int) -> Lists:
        """Return the exact top k among all items."""
        factor = self.factors[-1] if self._is_sparse else self._last_factor(catalogue.items)
        lists = []
        for batch in map(queries.take, self._chunks(queries, len(catalogue.items))):
            scores = self.embed_queries(batch) @ factor
            scores = scores if self._is_sparse else _dense(scores)
            lists.append(top_k(scores, batch, catalogue, k, self.floor))
        return concatenate_lists(lists, k)

    def scores(self, queries: Queries, pairs: sparse.csr_array) -> np.ndarray:
        right = self._item_vectors
        scores = [np.empty(0, np.float32)]
        for chunk in self._chunks(queries, 1):
            left = self.embed_queries(queries.take(chunk))
            indices = row_indices(pairs[chunk]), pairs[chunk].indices.astype(np.int64)
            if isinstance(right, np.ndarray):
                scores.append(row_dots(_dense(left), right, *indices))
            else:
                operands = _csr_arrays(sparse.csr_array(left)), self._item_arrays
                scores.append(_sparse_dots(*operands, right.shape[1], *indices))
        return np.concatenate(scores)

    def _chunks(self, queries: Queries, n_items: int) -> list[slice]:
        """Slice the queries so that the intermediate products have a bounded size."""
        if not self._is_sparse:
            return chunks(queries.size, max(n_items, *(f.shape[1] for f in self.factors[:-1])))
        n_paths = (queries.weights != 0) @ self._path_counts
        return uneven_chunks(n_paths.clip(max=len(self._path_counts)))

    @cached_property
    def _path_counts(self) -> np.ndarray:
        """The number of paths through all sparse factors, which bounds each node's non-zeros."""
        paths = np.ones(self.factors[-1].shape[1])
        for factor in reversed(self.factors):
            paths = (factor != 0) @ paths
        return paths

    @cached_property
    def _item_vectors(self) -> FeatureMatrix:
        factor = self.factors[-1].T
        return _dense(factor) if isinstance(factor, np.ndarray) else sparse.csr_array(factor)

    @cached_property
    def _item_arrays(self) -> CsrArrays:
        return _csr_arrays(self._item_vectors)


class PopularityScorer(ProductScorer):
    """A rank-one product of popularity, under which all lists have the same order."""

    def best_items(self, queries: Queries, catalogue: Catalogue, k: int) -> Lists:
        items = fill_with_popular(empty_lists(queries.size, k), queries, catalogue).items
        counts = np.where(items < 0, 0, catalogue.popularity[items])
        return Lists(items, np.where(counts > 0, counts, -np.inf).astype(np.float32))


def _dense(matrix: FeatureMatrix) -> np.ndarray:
    dense = matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
    return np.require(dense, np.float32, ["C", "W"])


def _csr_arrays(matrix: sparse.csr_array) -> CsrArrays:
    return *pattern(matrix), np.require(matrix.data, np.float32, "W")


@kernel
def _sparse_dots(
    left: CsrArrays, right: CsrArrays, width: int, rows: np.ndarray, items: np.ndarray
) -> np.ndarray:
    """Return left[rows[i]] · right[items[i]]. `rows` is sorted, so each is densified only once."""
    left_indptr, left_indices, left_values = left
    indptr, indices, values = right
    dots = np.empty(len(rows), np.float32)
    dense_row = np.zeros(width, np.float32)
    start = stop = 0
    for pair, row in enumerate(rows):
        if not pair or row != rows[pair - 1]:
            dense_row[left_indices[start:stop]] = 0
            start = left_indptr[row]
            stop = left_indptr[row + 1]
            dense_row[left_indices[start:stop]] = left_values[start:stop]
        total = np.float32(0)
        for index in range(indptr[items[pair]], indptr[items[pair] + 1]):
            total += dense_row[indices[index]] * values[index]
        dots[pair] = total
    return dots


class EmbeddingScorer(ProductScorer):
    """Scores S = W Z Zᵀ for (n, width) embeddings Z. Large searches use faiss's HNSW index."""

    floor = -np.inf

    def __init__(self, vectors: np.ndarray) -> None:
        super().__init__([vectors, vectors.T])
        self.vectors = vectors

    def best_items(self, queries: Queries, catalogue: Catalogue, k: int) -> Lists:
        items = catalogue.items
        if queries.size * len(items) <= MAX_EXACT_SCORES:
            return super().best_items(queries, catalogue, k)
        import faiss  # here, because it is slow to load and only large graphs need it

        width = self.vectors.shape[1]
        index: Any = faiss.index_factory(width, f"HNSW{HNSW_LINKS}", faiss.METRIC_INNER_PRODUCT)
        index.add(self.vectors[items.start : items.stop])
        lists = empty_lists(queries.size, k)
        # A search must return k items plus all excluded ones. Queries are grouped by that number,
        # in powers of two, so that one long history does not deepen every search.
        powers = np.ceil(np.log2(np.diff(queries.excluded.indptr).clip(1))).astype(int)
        for power in np.unique(powers):
            group = np.flatnonzero(powers == power)
            depth = int(min(k + 2**power, len(items)))
            index.hnsw.efSearch = max(2 * HNSW_LINKS, 2 * depth)
            for chunk in chunks(len(group), depth):
                batch = queries.take(group[chunk])
                scores, indices = index.search(self.embed_queries(batch), depth)
                valid = indices >= 0
                non_zeros = scores[valid], (valid.nonzero()[0], items.start + indices[valid])
                best = top_k(sparse.csr_array(non_zeros, batch.excluded.shape), batch, catalogue, k)
                lists.items[group[chunk]], lists.scores[group[chunk]] = best
        return lists
