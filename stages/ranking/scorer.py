"""The interface of a scorer, which retrieves and scores items for queries."""

from abc import ABC, abstractmethod

import numpy as np
from scipy import sparse

from .lists import Lists, concatenated, empty_lists, fill_with_popular, top_k
from .queries import Catalogue, Queries, binary_matrix, node_queries

QUERIES_AT_ONCE = 2048


class Scorer(ABC):
    """Retrieves candidate items for q queries, and scores any pair, in a graph of n nodes."""

    @abstractmethod
    def candidates(self, queries: Queries, catalogue: Catalogue, k: int) -> sparse.csr_array:
        """Return a (q, n) matrix with a non-zero for each candidate for a list of length k."""

    @abstractmethod
    def scores(self, queries: Queries, requested: sparse.csr_array) -> np.ndarray:
        """Return a float32 score for each non-zero of the (q, n) matrix `requested`."""

    def best(self, queries: Queries, catalogue: Catalogue, k: int) -> Lists:
        """Return each query's k best candidates, or fewer if it has fewer."""
        lists = []
        for batch in map(queries.take, query_batches(queries.size)):
            candidates = self.candidates(batch, catalogue, k)
            candidates.data = self.scores(batch, candidates)
            lists.append(top_k(candidates, batch, catalogue, k))
        return concatenated(lists, k)


class ConstantScorer(Scorer):
    """A scorer with no candidates and equal scores, whose lists are the most popular items."""

    def candidates(self, queries: Queries, catalogue: Catalogue, k: int) -> sparse.csr_array:
        return sparse.csr_array(queries.known.shape, dtype=np.float32)

    def scores(self, queries: Queries, requested: sparse.csr_array) -> np.ndarray:
        return np.zeros(requested.nnz, np.float32)


def query_batches(count: int) -> list[slice]:
    return [slice(start, start + QUERIES_AT_ONCE) for start in range(0, count, QUERIES_AT_ONCE)]


def top_lists(scorer: Scorer, queries: Queries, catalogue: Catalogue, k: int) -> Lists:
    """Return the top-k lists that are served and evaluated. Popular items fill short lists.

    A user with no positive preference gets only popular items: dislikes alone are no evidence.
    """
    k = min(k, len(catalogue.items))
    lists = empty_lists(queries.size, k)
    rows = np.flatnonzero((queries.weights > 0).sum(axis=1))
    lists.items[rows], lists.scores[rows] = scorer.best(queries.take(rows), catalogue, k)
    return fill_with_popular(lists, queries, catalogue)


def pair_scores(scorer: Scorer, pairs: np.ndarray, count: int, symmetric: bool) -> np.ndarray:
    """Score (k, 2) pairs of `count` nodes. A `symmetric` pair gets its two directions' mean."""
    if symmetric:
        both = pair_scores(scorer, np.r_[pairs, pairs[:, ::-1]], count, symmetric=False)
        return both.reshape(2, -1).mean(axis=0)
    keys = pairs[:, 0].astype(np.int64) * count + pairs[:, 1]
    keys, inverse = np.unique(keys, return_inverse=True)
    sources, rows = np.unique(keys // count, return_inverse=True)
    requested = binary_matrix(np.column_stack([rows, keys % count]), (len(sources), count))
    queries = node_queries(sources, count)
    scores = [
        scorer.scores(queries.take(chunk), requested[chunk])
        for chunk in query_batches(len(sources))
    ]
    return np.concatenate([np.empty(0, np.float32), *scores])[inverse]
