"""The interface of whatever scores a query against an item."""

from abc import ABC, abstractmethod

import numpy as np
from scipy import sparse

from .lists import Lists, best_of, empty_lists, filled, joined
from .queries import Catalogue, Queries, marked, of_nodes

# A scorer is asked about this many queries at a time.
QUERIES_AT_ONCE = 2048


class Scorer(ABC):
    """Of a graph of n nodes. It retrieves a few `candidates` for a query, and `scores` any pair."""

    @abstractmethod
    def candidates(self, queries: Queries, catalogue: Catalogue, k: int) -> sparse.csr_array:
        """(q, n), with an entry for each item that is worth scoring for a list of k."""

    @abstractmethod
    def scores(self, queries: Queries, asked: sparse.csr_array) -> np.ndarray:
        """(m,) float32: one for each entry of the (q, n) matrix."""

    def best(self, queries: Queries, catalogue: Catalogue, k: int) -> Lists:
        """Up to k of each query's candidates."""

        def reranked(some: Queries) -> Lists:
            found = self.candidates(some, catalogue, k)
            found.data = self.scores(some, found)
            return best_of(found, some, catalogue, k)

        return joined((reranked(queries.take(part)) for part in pieces(queries.size)), k)


class Indifferent(Scorer):
    """It has no candidates and scores all pairs alike, so each list is the fallback."""

    def candidates(self, queries: Queries, catalogue: Catalogue, k: int) -> sparse.csr_array:
        return sparse.csr_array(queries.known.shape, dtype=np.float32)

    def scores(self, queries: Queries, asked: sparse.csr_array) -> np.ndarray:
        return np.zeros(asked.nnz, np.float32)


def pieces(count: int) -> list[slice]:
    return [slice(start, start + QUERIES_AT_ONCE) for start in range(0, count, QUERIES_AT_ONCE)]


def top_lists(scorer: Scorer, queries: Queries, catalogue: Catalogue, k: int) -> Lists:
    """The lists that are served, and that are measured. Popular items fill any that runs out.

    A user with no preference above 0 gets those alone: the unlike of a bad film is no good one.
    """
    k = min(k, len(catalogue.items))
    lists = empty_lists(queries.size, k)
    grounded = np.flatnonzero((queries.weights > 0).sum(axis=1))
    lists.items[grounded], lists.scores[grounded] = scorer.best(
        queries.take(grounded), catalogue, k
    )
    return filled(lists, queries, catalogue)


def pair_scores(scorer: Scorer, pairs: np.ndarray, count: int, symmetric: bool) -> np.ndarray:
    """(k, 2) of `count` nodes → (k,). A `symmetric` pair gets the mean from its two ends."""
    if symmetric:
        both = pair_scores(scorer, np.r_[pairs, pairs[:, ::-1]], count, symmetric=False)
        return both.reshape(2, -1).mean(axis=0)
    keys, places = np.unique(
        pairs[:, 0].astype(np.int64) * count + pairs[:, 1], return_inverse=True
    )
    sources, rows = np.unique(keys // count, return_inverse=True)
    asked = marked(np.column_stack([rows, keys % count]), (len(sources), count))
    queries = of_nodes(sources, count)
    scores = [scorer.scores(queries.take(part), asked[part]) for part in pieces(len(sources))]
    return np.concatenate([np.empty(0, np.float32), *scores])[places]
