"""Fitting the weights of a linear ensemble of scorers."""

from typing import NamedTuple

import numpy as np
import scipy  # which loads `optimize` on first use

# A member with a smaller importance is not worth its inference time.
MIN_IMPORTANCE = 0.05
RIDGE = 1e-3
# The candidate steps by which the importances may move towards the best single member.
SHRINKAGES = (0.5, 0.25, 0.75, 0.0, 1.0)


class ScoredCandidates(NamedTuple):
    """The m candidates of several queries, concatenated.

    terms:   (m, members) each member's scores
    targets: (m,) each candidate's relevance, which is 0 unless it is a held-out item
    lengths: each query's number of candidates, which is above 0
    """

    terms: np.ndarray
    targets: np.ndarray
    lengths: np.ndarray

    @property
    def starts(self) -> np.ndarray:
        return self.lengths.cumsum() - self.lengths

    def reduce_by_list(self, values: np.ndarray, reduction: np.ufunc = np.add) -> np.ndarray:
        """Reduce the values within each list, and broadcast the result back to its candidates."""
        return np.repeat(reduction.reduceat(values, self.starts), self.lengths, axis=0)

    def gain(self, weights: np.ndarray, k: int) -> float:
        """Return the discounted cumulative gain at k, summed over all lists."""
        starts = np.repeat(self.starts, self.lengths)
        order = np.lexsort([-self.terms @ weights, starts])
        ranks = np.arange(len(order)) - starts
        return self.targets[order] @ ((ranks < k) / np.log2(2 + ranks))


def fitted_weights(scored: ScoredCandidates, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the members' weights, and their importances, which sum to 1.

    An importance is proportional to the weight times the standard deviation of scores within lists.
    The softmax loss is smooth but covers whole lists, and only the top k are shown. So its solution
    is then shrunk towards the best single member, as far as that improves the gain at k.
    """
    singles = np.eye(scored.terms.shape[1])
    if not scored.targets.any():
        return singles[0], singles[0]
    sizes = np.repeat(scored.lengths, scored.lengths)[:, None]
    centred = scored.terms - scored.reduce_by_list(scored.terms.astype(float)) / sizes
    scales = centred.std(axis=0).clip(1e-12)
    scored = scored._replace(terms=centred / scales)

    smooth = softmax_weights(scored)
    best = max(singles, key=lambda weights: scored.gain(weights, k))
    mixtures = [(1 - step) * smooth / smooth.sum() + step * best for step in SHRINKAGES]
    mixtures = [w * (w >= min(MIN_IMPORTANCE, w.max())) for w in mixtures]
    importances = max(mixtures, key=lambda weights: scored.gain(weights, k))
    return smooth.sum() * importances / scales, importances / importances.sum()


def softmax_weights(scored: ScoredCandidates) -> np.ndarray:
    """Return the w ≥ 0 that minimise −Σ_i target_i log softmax_list(terms w)_i + RIDGE ‖w‖²."""
    x = scored.terms
    targets = scored.targets / scored.targets.sum()
    totals = scored.reduce_by_list(targets)

    def loss(w: np.ndarray) -> tuple[float, np.ndarray]:
        logits = x @ w
        logits -= scored.reduce_by_list(logits, np.maximum)
        logs = logits - np.log(scored.reduce_by_list(np.exp(logits)))
        gradient = (totals * np.exp(logs) - targets) @ x
        return RIDGE * w @ w - targets @ logs, gradient + 2 * RIDGE * w

    uniform = np.ones(x.shape[1]) / x.shape[1]
    bounds = [(0, None)] * len(uniform)
    w = scipy.optimize.minimize(loss, uniform, jac=True, bounds=bounds, method="L-BFGS-B").x
    return w if w.any() else uniform
