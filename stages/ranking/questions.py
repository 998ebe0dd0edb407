"""Evaluation queries with their relevant, held-out items."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..graph.pairs import hashed
from .queries import Catalogue, Queries
from .scorer import Scorer, top_lists

# Beyond these numbers of queries, a fixed sample is scored. Each still ranks all items.
MOST_VALIDATED = 3000
MOST_TESTED = 20_000


class Questions(NamedTuple):
    """A sample of q out of `total` queries. `answers` (q, n) has a 1 for each relevant item."""

    queries: Queries
    answers: sparse.csr_array
    catalogue: Catalogue
    total: int

    def hits(self, scorer: Scorer, k: int) -> np.ndarray:
        """Return the (q, k) mask of the ranks that hold a relevant item."""
        items = top_lists(scorer, self.queries, self.catalogue, k).items
        rows = np.repeat(np.arange(len(items)), items.shape[1])
        relevance = self.answers[rows, items.ravel()].reshape(items.shape)
        return (relevance > 0) & (items >= 0)

    @property
    def sizes(self) -> np.ndarray:
        """The number of relevant items of each query."""
        return np.diff(self.answers.indptr)


def sample_queries(answers: sparse.csr_array, limit: int) -> tuple[np.ndarray, int]:
    """Return a fixed sample of at most `limit` non-empty rows, and the number of all such rows."""
    rows = np.flatnonzero(np.diff(answers.indptr))
    return np.sort(rows[hashed(rows).argsort()[:limit]]), len(rows)
