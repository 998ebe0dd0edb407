"""Scores between nodes that are a product of sparse matrices, which is never formed whole."""

from dataclasses import dataclass
from functools import reduce
from operator import matmul

import numpy as np
from scipy import sparse

SCORES_AT_ONCE = 2**24


def chunks(count: int, width: int) -> list[slice]:
    """Stretches of `count` rows, each of which holds a bounded number of scores."""
    rows = max(1, SCORES_AT_ONCE // width)
    return [slice(start, start + rows) for start in range(0, count, rows)]


@dataclass(frozen=True)
class Affinity:
    """S = F₁ F₂ …, an (n, n) matrix."""

    factors: list[sparse.csr_array]

    def _rows(self, nodes: np.ndarray, factors: int | None = None) -> sparse.csr_array:
        return reduce(matmul, self.factors[1:factors], self.factors[0][nodes])

    def rows(self, nodes: np.ndarray, among: range) -> np.ndarray:
        """S[nodes, among], as float32."""
        return self._rows(nodes)[:, among.start : among.stop].toarray().astype(np.float32)

    def pairs(self, pairs: np.ndarray) -> np.ndarray:
        """(k, 2) → (k,) float32."""
        last = self.factors[-1].T.tocsr()
        scores = np.zeros(len(pairs), np.float32)
        for part in chunks(len(pairs), min(last.shape[1], 2**14)):
            scores[part] = (self._rows(pairs[part, 0], -1) * last[pairs[part, 1]]).sum(axis=1)
        return scores
