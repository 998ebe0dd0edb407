"""Whether a pair of nodes is linked."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import scipy  # which loads `optimize` on first use
import torch
from scipy import special
from torch import Tensor
from torch.nn import functional

from ...ranking.metrics import PAIR_METRICS
from .. import metrics
from .base import Supervised
from .calibration import Calibration, fit_sigmoid


@dataclass(frozen=True)
class Links(Supervised):
    """Its labels are (n,), 1 for a link and 0 for a non-link. `k` is that of the metric `hits`."""

    k: int
    kind: ClassVar = "links"
    metrics: ClassVar = PAIR_METRICS

    def decode(self, output: Tensor) -> np.ndarray:
        """(n,) scores."""
        return output[:, 0].cpu().numpy()

    def prior(self, labels: np.ndarray) -> np.ndarray:
        """(1,): the score of even odds, since the loss gives links and non-links half each."""
        return np.zeros(1)

    def loss(self, output: Tensor, labels: Tensor) -> Tensor:
        """Links and non-links count half each, however many there are."""
        losses = functional.softplus(output[:, 0] * (1 - 2 * labels))
        sizes = torch.where(labels == 1, labels.sum(), len(labels) - labels.sum())
        return (losses / sizes).sum() / 2

    def score(self, output: Tensor, labels: np.ndarray, metric: str) -> float:
        if metric == "hits":
            return metrics.hits(self.decode(output), labels == 1, self.k)
        of_ranks = {"roc_auc": metrics.roc_auc, "average_precision": metrics.average_precision}
        return of_ranks[metric](self.decode(output), labels == 1)

    def scores(self, output: Tensor, labels: np.ndarray, metric: str) -> dict[str, float]:
        return {name: self.score(output, labels, name) for name in (metric, *self.metrics)}

    def calibrated(self, output: Tensor, labels: np.ndarray, metric: str) -> Self:
        slope, intercept = fit_sigmoid(self.decode(output), labels)
        return replace(self, calibration=Calibration(slope, [intercept]))

    def with_mean(self, output: Tensor, weights: np.ndarray, mean: float) -> Self:
        """A copy whose probabilities have that weighted mean over these outputs."""
        logits = self.calibration.slope * self.decode(output).astype(np.float64)
        mean = min(mean, 1 - 1e-6)

        def excess(intercept: float) -> float:
            return weights @ special.expit(logits + intercept) - mean

        # At these two, every probability is below the mean, and every one is above it.
        bounds = special.logit(mean) - np.array([logits.max() + 1, logits.min() - 1])
        intercept = float(scipy.optimize.brentq(excess, *bounds))
        return replace(self, calibration=replace(self.calibration, intercepts=[intercept]))

    def columns(self, output: Tensor) -> dict[str, Any]:
        scores = self.decode(output)
        return {"score": scores, "probability": special.expit(self.calibration.apply(scores))}
