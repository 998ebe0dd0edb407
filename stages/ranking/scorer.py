"""The interface of a scorer, and top-k selection. A tie goes to the more popular item."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..graph.record import FeatureMatrix
from ..ops.cpu.jit import inlined, kernel
from .queries import Catalogue, Queries, binary_matrix, node_queries

# The `indptr` and `indices` of a CSR matrix.
Pattern = tuple[np.ndarray, np.ndarray]
# Each query's excluded nodes, the catalogue's `popularity_ranks`, and the score to exceed.
Filters = tuple[Pattern, np.ndarray, float]
QUERIES_AT_ONCE = 2048


class Lists(NamedTuple):
    """The (q, k) ranked `items`, padded with −1, and their `scores`. A popular filler scores −∞."""

    items: np.ndarray
    scores: np.ndarray

    def as_matrix(self, n_nodes: int) -> sparse.csr_array:
        """Return the binary (q, n_nodes) matrix of the listed items."""
        is_listed = self.items >= 0
        pairs = np.column_stack([is_listed.nonzero()[0], self.items[is_listed]])
        return binary_matrix(pairs, (len(self.items), n_nodes))


def empty_lists(n_queries: int, k: int) -> Lists:
    return Lists(
        np.full((n_queries, k), -1, np.int32), np.full((n_queries, k), -np.inf, np.float32)
    )


def concatenate_lists(parts: Iterable[Lists], k: int) -> Lists:
    return Lists(*map(np.concatenate, zip(empty_lists(0, k), *parts, strict=True)))


def top_k(
    scores: FeatureMatrix, queries: Queries, catalogue: Catalogue, k: int, floor: float = -np.inf
) -> Lists:
    """Select the best items above `floor`, from sparse (q, n) or dense (q, items) scores."""
    lists = empty_lists(queries.size, k)
    filters = (pattern(queries.excluded), catalogue.popularity_ranks, floor)
    if isinstance(scores, np.ndarray):
        values = np.ascontiguousarray(scores, np.float32)
        _top_k_dense(values, catalogue.items.start, filters, *lists)
    else:
        _top_k_sparse(pattern(scores), scores.data.astype(np.float32, copy=False), filters, *lists)
    return lists


def fill_with_popular(lists: Lists, queries: Queries, catalogue: Catalogue) -> Lists:
    """Complete short lists with the most popular items that are neither in them nor excluded."""
    items = lists.items.copy()
    _fill(items, pattern(queries.excluded), catalogue.by_popularity, len(catalogue.popularity))
    return Lists(items, lists.scores)


def pattern(matrix: sparse.csr_array) -> Pattern:
    """Return the sparsity pattern in fixed dtypes, so that each kernel is compiled only once."""
    return np.require(matrix.indptr, np.int64, "W"), np.require(matrix.indices, np.int32, "W")


@inlined
def _insert(
    item: int, score: float, ranks: np.ndarray, items: np.ndarray, scores: np.ndarray
) -> None:
    position = len(items)
    while position > 0 and (
        score > scores[position - 1]
        or (score == scores[position - 1] and ranks[item] < ranks[items[position - 1]])
    ):
        position -= 1
        if position + 1 < len(items):
            items[position + 1] = items[position]
            scores[position + 1] = scores[position]
    if position < len(items):
        items[position] = item
        scores[position] = score


@kernel
def _top_k_sparse(
    matrix: Pattern, values: np.ndarray, filters: Filters, items: np.ndarray, scores: np.ndarray
) -> None:
    indptr, indices = matrix
    (excluded_indptr, excluded), ranks, floor = filters
    excluded_for = np.full(len(ranks), -1, np.int32)
    for query in range(len(items)):
        excluded_for[excluded[excluded_indptr[query] : excluded_indptr[query + 1]]] = query
        top_items = items[query]
        top_scores = scores[query]
        for index in range(indptr[query], indptr[query + 1]):
            item = indices[index]
            if values[index] > floor and ranks[item] >= 0 and excluded_for[item] != query:
                _insert(item, values[index], ranks, top_items, top_scores)


@kernel
def _top_k_dense(
    values: np.ndarray, first_item: int, filters: Filters, items: np.ndarray, scores: np.ndarray
) -> None:
    (excluded_indptr, excluded), ranks, floor = filters
    excluded_for = np.full(len(ranks), -1, np.int32)
    for query in range(len(items)):
        excluded_for[excluded[excluded_indptr[query] : excluded_indptr[query + 1]]] = query
        top_items = items[query]
        top_scores = scores[query]
        for column, value in enumerate(values[query]):
            item = first_item + column
            if value >= top_scores[-1] and value > floor and excluded_for[item] != query:
                _insert(item, value, ranks, top_items, top_scores)


@kernel
def _fill(items: np.ndarray, excluded: Pattern, popular_items: np.ndarray, n_nodes: int) -> None:
    indptr, indices = excluded
    excluded_for = np.full(n_nodes, -1, np.int32)
    for query in range(len(items)):
        length = (items[query] >= 0).sum()
        excluded_for[items[query, :length]] = query
        excluded_for[indices[indptr[query] : indptr[query + 1]]] = query
        for item in popular_items:
            if length == items.shape[1]:
                break
            if excluded_for[item] != query:
                items[query, length] = item
                length += 1


class Scorer(ABC):
    """Retrieves candidate items for q queries, and scores any pair, in a graph of n nodes."""

    @abstractmethod
    def candidates(self, queries: Queries, catalogue: Catalogue, k: int) -> sparse.csr_array:
        """Return a (q, n) matrix with a non-zero for each candidate for a list of length k."""

    @abstractmethod
    def scores(self, queries: Queries, pairs: sparse.csr_array) -> np.ndarray:
        """Return a float32 score for each non-zero of the (q, n) matrix `pairs`."""

    def best_items(self, queries: Queries, catalogue: Catalogue, k: int) -> Lists:
        """Return each query's k best candidates, or fewer if it has fewer."""
        lists = []
        for batch in map(queries.take, query_batches(queries.size)):
            candidates = self.candidates(batch, catalogue, k)
            candidates.data = self.scores(batch, candidates)
            lists.append(top_k(candidates, batch, catalogue, k))
        return concatenate_lists(lists, k)


class ConstantScorer(Scorer):
    """A scorer with no candidates and equal scores, whose lists are the most popular items."""

    def candidates(self, queries: Queries, catalogue: Catalogue, k: int) -> sparse.csr_array:
        return sparse.csr_array(queries.excluded.shape, dtype=np.float32)

    def scores(self, queries: Queries, pairs: sparse.csr_array) -> np.ndarray:
        return np.zeros(pairs.nnz, np.float32)


def query_batches(n_queries: int) -> list[slice]:
    return [slice(start, start + QUERIES_AT_ONCE) for start in range(0, n_queries, QUERIES_AT_ONCE)]


def top_lists(scorer: Scorer, queries: Queries, catalogue: Catalogue, k: int) -> Lists:
    """Return the top-k lists that are served and evaluated. Popular items fill short lists.

    A user with no positive preference gets only popular items: dislikes alone are no evidence.
    """
    k = min(k, len(catalogue.items))
    lists = empty_lists(queries.size, k)
    rows = np.flatnonzero((queries.weights > 0).sum(axis=1))
    lists.items[rows], lists.scores[rows] = scorer.best_items(queries.take(rows), catalogue, k)
    return fill_with_popular(lists, queries, catalogue)


def pair_scores(scorer: Scorer, pairs: np.ndarray, n_nodes: int, symmetric: bool) -> np.ndarray:
    """Score (k, 2) pairs of `n_nodes` nodes. A `symmetric` pair gets its two directions' mean."""
    if symmetric:
        two_way = pair_scores(scorer, np.r_[pairs, pairs[:, ::-1]], n_nodes, symmetric=False)
        return two_way.reshape(2, -1).mean(axis=0)
    keys = pairs[:, 0].astype(np.int64) * n_nodes + pairs[:, 1]
    keys, inverse = np.unique(keys, return_inverse=True)
    sources, rows = np.unique(keys // n_nodes, return_inverse=True)
    pair_matrix = binary_matrix(np.column_stack([rows, keys % n_nodes]), (len(sources), n_nodes))
    queries = node_queries(sources, n_nodes)
    scores = [
        scorer.scores(queries.take(chunk), pair_matrix[chunk])
        for chunk in query_batches(len(sources))
    ]
    return np.concatenate([np.empty(0, np.float32), *scores])[inverse]
