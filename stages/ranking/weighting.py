"""The weights under which a sum of several scorers makes the best lists."""

from typing import NamedTuple

import numpy as np
import scipy  # which loads `optimize` on first use

# A member with a smaller share would cost more time than it brings.
LEAST_SHARE = 0.05
RIDGE = 1e-3
# How far the shares may move towards the best single member.
PULLS = (0.5, 0.25, 0.75, 0.0, 1.0)


class Scored(NamedTuple):
    """m candidates, in lists of some `lengths` that are above 0.

    terms:   (m, members) their scores
    targets: (m,) what each is worth, which is 0 unless it is an answer
    """

    terms: np.ndarray
    targets: np.ndarray
    lengths: np.ndarray

    @property
    def starts(self) -> np.ndarray:
        return self.lengths.cumsum() - self.lengths

    def of_list(self, values: np.ndarray, reduction: np.ufunc = np.add) -> np.ndarray:
        """For each candidate, the values of its list reduced to one."""
        return np.repeat(reduction.reduceat(values, self.starts), self.lengths, axis=0)

    def gain(self, weights: np.ndarray, k: int) -> float:
        """The discounted cumulative gain at k, over all lists."""
        starts = np.repeat(self.starts, self.lengths)
        order = np.lexsort([-self.terms @ weights, starts])
        places = np.arange(len(order)) - starts
        return self.targets[order] @ ((places < k) / np.log2(2 + places))


def fitted_weights(scored: Scored, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The members' weights, and their shares: a weight times its member's deviation in a list.

    The softmax loss is smooth, but cares for a whole list, of which only the top is shown. So its
    weights are then pulled towards the best single member, as far as that improves the top.
    """
    alone = np.eye(scored.terms.shape[1])
    if not scored.targets.any():
        return alone[0], alone[0]
    sizes = np.repeat(scored.lengths, scored.lengths)[:, None]
    centred = scored.terms - scored.of_list(scored.terms.astype(float)) / sizes
    scales = centred.std(axis=0).clip(1e-12)
    scored = scored._replace(terms=centred / scales)

    smooth = softmax_weights(scored)
    best = max(alone, key=lambda weights: scored.gain(weights, k))
    mixtures = [(1 - pull) * smooth / smooth.sum() + pull * best for pull in PULLS]
    mixtures = [shares * (shares >= min(LEAST_SHARE, shares.max())) for shares in mixtures]
    shares = max(mixtures, key=lambda weights: scored.gain(weights, k))
    return smooth.sum() * shares / scales, shares / shares.sum()


def softmax_weights(scored: Scored) -> np.ndarray:
    """The w ≥ 0 that minimise −Σ_i target_i log softmax_list(terms w)_i."""
    x = scored.terms
    targets = scored.targets / scored.targets.sum()
    totals = scored.of_list(targets)

    def loss(w: np.ndarray) -> tuple[float, np.ndarray]:
        logits = x @ w
        logits -= scored.of_list(logits, np.maximum)
        logs = logits - np.log(scored.of_list(np.exp(logits)))
        gradient = (totals * np.exp(logs) - targets) @ x
        return RIDGE * w @ w - targets @ logs, gradient + 2 * RIDGE * w

    even = np.ones(x.shape[1]) / x.shape[1]
    bounds = [(0, None)] * len(even)
    w = scipy.optimize.minimize(loss, even, jac=True, bounds=bounds, method="L-BFGS-B").x
    return w if w.any() else even
