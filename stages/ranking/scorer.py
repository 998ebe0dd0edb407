"""The interface of a scorer, and top-k selection. A tie goes to the more popular item."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..graph.record import FeatureMatrix
from ..ops.cpu.jit import inlined, kernel
from .extension import Extension
from .matrices import Pattern, from_arrays, pattern
from .queries import Catalogue, Queries, node_queries

# Each query's excluded nodes, the catalogue's `popularity_ranks`, and the score to exceed.
Filters = tuple[Pattern, np.ndarray, float]
QUERIES_AT_ONCE = 2048


class Lists(NamedTuple):
    """The (q, k) ranked `items`, padded with −1, and their `scores`. A popular filler scores −∞."""

    items: np.ndarray
    scores: np.ndarray

    def shifted(self, offset: int) -> "Lists":
        """Add an offset to the items' numbers."""
        return Lists(np.where(self.items < 0, self.items, self.items + offset), self.scores)

    def as_matrix(self, n_nodes: int) -> sparse.csr_array:
        """Return the binary (q, n_nodes) matrix of the listed items."""
        items = np.sort(self.items, axis=1)
        is_listed = items >= 0
        is_listed[:, 1:] &= items[:, 1:] != items[:, :-1]
        indptr = np.zeros(len(items) + 1, np.int32)
        indptr[1:] = is_listed.sum(axis=1).cumsum()
        return from_arrays((indptr, items[is_listed], np.ones(indptr[-1], np.float32)), n_nodes)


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
    filters = (sorted_exclusions(queries), catalogue.popularity_ranks, floor)
    if isinstance(scores, np.ndarray):
        values = np.ascontiguousarray(scores, np.float32)
        _top_k_dense(values, catalogue.items.start, filters, *lists)
    else:
        _top_k_sparse(pattern(scores), scores.data.astype(np.float32, copy=False), filters, *lists)
    return lists


def fill_with_popular(lists: Lists, queries: Queries, catalogue: Catalogue) -> Lists:
    """Complete short lists with the most popular items that are neither in them nor excluded."""
    items = lists.items.copy()
    _fill(items, sorted_exclusions(queries), catalogue.by_popularity)
    return Lists(items, lists.scores)


def most_popular(queries: Queries, catalogue: Catalogue, k: int) -> Lists:
    """Return each query's k most popular items that are not excluded."""
    return fill_with_popular(empty_lists(queries.size, k), queries, catalogue)


def sorted_exclusions(queries: Queries) -> Pattern:
    excluded = queries.excluded
    return pattern(excluded if excluded.has_sorted_indices else excluded.sorted_indices())


@inlined
def is_excluded(excluded: Pattern, query: int, item: int) -> bool:
    """Search a query's row of the `sorted_exclusions`, so that no buffer has an entry per node."""
    indptr, indices = excluded
    low = indptr[query]
    high = indptr[query + 1]
    while low < high:
        middle = low + (high - low) // 2
        if indices[middle] < item:
            low = middle + 1
        else:
            high = middle
    return low < indptr[query + 1] and indices[low] == item


@inlined
def is_ranked(ranks: np.ndarray, item: int) -> bool:
    """Check that a node is in the catalogue, which the nodes of an `Extension` are not."""
    return item < len(ranks) and ranks[item] >= 0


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
    excluded, ranks, floor = filters
    for query in range(len(items)):
        top_items = items[query]
        top_scores = scores[query]
        for index in range(indptr[query], indptr[query + 1]):
            item = indices[index]
            value = values[index]
            is_high = value >= top_scores[-1] and value > floor
            if is_high and is_ranked(ranks, item) and not is_excluded(excluded, query, item):
                _insert(item, value, ranks, top_items, top_scores)


@kernel
def _top_k_dense(
    values: np.ndarray, first_item: int, filters: Filters, items: np.ndarray, scores: np.ndarray
) -> None:
    excluded, ranks, floor = filters
    for query in range(len(items)):
        top_items = items[query]
        top_scores = scores[query]
        for column, value in enumerate(values[query]):
            item = first_item + column
            if value >= top_scores[-1] and value > floor and not is_excluded(excluded, query, item):
                _insert(item, value, ranks, top_items, top_scores)


@kernel
def _fill(items: np.ndarray, excluded: Pattern, popular_items: np.ndarray) -> None:
    for query in range(len(items)):
        length = n_ranked = (items[query] >= 0).sum()
        for item in popular_items:
            if length == items.shape[1]:
                break
            if item not in items[query, :n_ranked] and not is_excluded(excluded, query, item):
                items[query, length] = item
                length += 1


class Scorer(ABC):
    """Retrieves candidate items for q queries, and scores any pair, in a graph of n nodes."""

    # The dimension of the node vectors that `extended` needs from the estimator.
    width = 0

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

    def extended(self, extension: Extension, vectors: np.ndarray) -> "Scorer":
        """Return a scorer of links that also takes a request's nodes, and retrieves stored ones.

        `vectors` are the estimator's outputs for the first of those nodes, if `width` is above 0.
        """
        raise NotImplementedError


class ConstantScorer(Scorer):
    """A scorer with no candidates and equal scores, whose lists are the most popular items."""

    def candidates(self, queries: Queries, catalogue: Catalogue, k: int) -> sparse.csr_array:
        return sparse.csr_array(queries.excluded.shape, dtype=np.float32)

    def scores(self, queries: Queries, pairs: sparse.csr_array) -> np.ndarray:
        return np.zeros(pairs.nnz, np.float32)

    def extended(self, extension: Extension, vectors: np.ndarray) -> Scorer:
        return self


def query_batches(n_queries: int) -> list[slice]:
    return [slice(start, start + QUERIES_AT_ONCE) for start in range(0, n_queries, QUERIES_AT_ONCE)]


def top_lists(scorer: Scorer, queries: Queries, catalogue: Catalogue, k: int) -> Lists:
    """Return the top-k lists that are served and evaluated. Popular items fill short lists.

    A user with no positive preference gets only popular items: dislikes alone are no evidence.
    """
    k = min(k, len(catalogue.items))
    lists = empty_lists(queries.size, k)
    rows = np.flatnonzero(queries.has_preference)
    lists.items[rows], lists.scores[rows] = scorer.best_items(queries.take(rows), catalogue, k)
    return fill_with_popular(lists, queries, catalogue)


def warm_up(scorer: Scorer, catalogue: Catalogue) -> None:
    """Compute all that a scorer derives on first use, so that threads can then share it."""
    # Only a batch is divided into chunks, which takes two queries.
    queries = node_queries(catalogue.by_popularity[:1].repeat(2), len(catalogue.popularity))
    top_lists(scorer, queries, catalogue, 1)
    scorer.scores(queries, queries.weights)


def pair_scores(
    scorer: Scorer, pairs: np.ndarray, n_nodes: int, symmetric: bool, n_stored: int | None = None
) -> np.ndarray:
    """Score (k, 2) pairs of `n_nodes` nodes. A `symmetric` pair gets its two directions' mean.

    A target from `n_stored` on is in an `Extension`. It changes what its query sees, so its pair is
    a query of its own.
    """
    if symmetric:
        two_way = pair_scores(scorer, np.r_[pairs, pairs[:, ::-1]], n_nodes, False, n_stored)
        return two_way.reshape(2, -1).mean(axis=0)
    keys = pairs[:, 0].astype(np.int64) * n_nodes + pairs[:, 1]
    keys, inverse = np.unique(keys, return_inverse=True)
    sources, targets = np.divmod(keys, n_nodes)
    starts = np.flatnonzero((np.diff(sources, prepend=-1) > 0) | (targets >= (n_stored or n_nodes)))
    indptr = np.append(starts, len(keys))
    scores = [np.empty(0, np.float32)]
    for chunk in query_batches(len(starts)):
        offsets = indptr[chunk.start : chunk.stop + 1]
        columns = targets[offsets[0] : offsets[-1]]
        matrix = from_arrays(
            (offsets - offsets[0], columns, np.ones(len(columns), np.float32)), n_nodes
        )
        scores.append(scorer.scores(node_queries(sources[starts[chunk]], n_nodes), matrix))
    return np.concatenate(scores)[inverse]
