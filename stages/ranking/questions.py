"""Queries with their right answers."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..graph.pairs import hashed
from .queries import Catalogue, Queries
from .scorer import Scorer, top_lists

# Of more queries than these, a fixed sample is asked. Each is still ranked against all items.
MOST_VALIDATED = 3000
MOST_TESTED = 20_000


class Questions(NamedTuple):
    """`answers` (q, n) has a 1 for each held-out item. They are a sample of `total` queries."""

    queries: Queries
    answers: sparse.csr_array
    catalogue: Catalogue
    total: int

    def hits(self, scorer: Scorer, k: int) -> np.ndarray:
        """(q, k) bool: which places of the lists hold an answer."""
        items = top_lists(scorer, self.queries, self.catalogue, k).items
        rows = np.repeat(np.arange(len(items)), items.shape[1])
        found = self.answers[rows, items.ravel()].reshape(items.shape)
        return (found > 0) & (items >= 0)

    @property
    def sizes(self) -> np.ndarray:
        """(q,): how many answers each has."""
        return np.diff(self.answers.indptr)


def asked_among(answers: sparse.csr_array, most: int) -> tuple[np.ndarray, int]:
    """The rows of an (n, n) matrix that have an entry, or a sample of them; and how many have."""
    rows = np.flatnonzero(np.diff(answers.indptr))
    return np.sort(rows[hashed(rows).argsort()[:most]]), len(rows)
