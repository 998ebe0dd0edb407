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

    scores:   (m, members) each member's scores
    relevances: (m,) each candidate's relevance, which is 0 unless it is a held-out item
    lengths: each query's number of candidates, which is above 0
    """

    scores: np.ndarray
    relevances: np.ndarray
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
        order = np.lexsort([-self.scores @ weights, starts])
        ranks = np.arange(len(order)) - starts
        return self.relevances[order] @ ((ranks < k) / np.log2(2 + ranks))


def fit_weights(candidates: ScoredCandidates, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the members' weights, and their importances, which sum to 1.

    An importance is proportional to the weight times the standard deviation of scores within lists.
    The softmax loss covers whole lists, but only the top k are shown. So the softmax solution is
    then shrunk towards the best single member, as far as that improves the gain at k.
    """
    one_hot_weights = np.eye(candidates.scores.shape[1])
    if not candidates.relevances.any():
        return one_hot_weights[0], one_hot_weights[0]
    sizes = np.repeat(candidates.lengths, candidates.lengths)[:, None]
    residuals = (
        candidates.scores - candidates.reduce_by_list(candidates.scores.astype(float)) / sizes
    )
    scales = residuals.std(axis=0).clip(1e-12)
    candidates = candidates._replace(scores=residuals / scales)

    solution = softmax_weights(candidates)
    best_member = max(one_hot_weights, key=lambda weights: candidates.gain(weights, k))
    mixtures = [(1 - step) * solution / solution.sum() + step * best_member for step in SHRINKAGES]
    mixtures = [w * (w >= min(MIN_IMPORTANCE, w.max())) for w in mixtures]
    importances = max(mixtures, key=lambda weights: candidates.gain(weights, k))
    return solution.sum() * importances / scales, importances / importances.sum()


def softmax_weights(candidates: ScoredCandidates) -> np.ndarray:
    """Return the w ≥ 0 that minimise −Σ_i relevance_i log softmax_list(scores w)_i + RIDGE ‖w‖²."""
    x = candidates.scores
    relevances = candidates.relevances / candidates.relevances.sum()
    totals = candidates.reduce_by_list(relevances)

    def loss(w: np.ndarray) -> tuple[float, np.ndarray]:
        logits = x @ w
        logits -= candidates.reduce_by_list(logits, np.maximum)
        log_probabilities = logits - np.log(candidates.reduce_by_list(np.exp(logits)))
        gradient = (totals * np.exp(log_probabilities) - relevances) @ x
        return RIDGE * w @ w - relevances @ log_probabilities, gradient + 2 * RIDGE * w

    uniform = np.ones(x.shape[1]) / x.shape[1]
    bounds = [(0, None)] * len(uniform)
    w = scipy.optimize.minimize(loss, uniform, jac=True, bounds=bounds, method="L-BFGS-B").x
    return w if w.any() else uniform
