"""The target of link prediction."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import scipy  # which loads `optimize` on first use
import torch
from scipy import special
from torch import Tensor
from torch.nn import functional

from ...settings.task import PAIR_METRICS
from .. import metrics
from .base import Supervised
from .calibration import Calibration, fit_sigmoid


@dataclass(frozen=True)
class Links(Supervised):
    """A binary target with (n,) labels: 1 for a link and 0 for none. `k` is the k of Hits@k."""

    k: int
    kind: ClassVar = "links"
    metrics: ClassVar = PAIR_METRICS

    def decode(self, output: Tensor) -> np.ndarray:
        return output[:, 0].cpu().numpy()

    def prior(self, labels: np.ndarray) -> np.ndarray:
        """Return a logit of 0, since the loss weights links and non-links equally."""
        return np.zeros(1)

    def loss(self, output: Tensor, labels: Tensor) -> Tensor:
        """Return the class-balanced binary cross-entropy."""
        losses = functional.softplus(output[:, 0] * (1 - 2 * labels))
        sizes = torch.where(labels == 1, labels.sum(), len(labels) - labels.sum())
        return (losses / sizes).sum() / 2

    def score(self, output: Tensor, labels: np.ndarray, metric: str) -> float:
        if metric == "hits":
            return metrics.hits(self.decode(output), labels == 1, self.k)
        functions = {"roc_auc": metrics.roc_auc, "average_precision": metrics.average_precision}
        return functions[metric](self.decode(output), labels == 1)

    def scores(self, output: Tensor, labels: np.ndarray, metric: str) -> dict[str, float]:
        return {name: self.score(output, labels, name) for name in (metric, *self.metrics)}

    def calibrated(self, output: Tensor, labels: np.ndarray, metric: str) -> Self:
        slope, intercept = fit_sigmoid(self.decode(output), labels)
        return replace(self, calibration=Calibration(slope, [intercept]))

    def with_mean(self, output: Tensor, weights: np.ndarray, mean: float) -> Self:
        """Return a copy whose intercept makes `mean` these outputs' weighted mean probability."""
        logits = self.calibration.slope * self.decode(output).astype(np.float64)
        mean = min(mean, 1 - 1e-6)

        def excess(intercept: float) -> float:
            return weights @ special.expit(logits + intercept) - mean

        # All probabilities are below the mean at the first bound, and above it at the second.
        bounds = special.logit(mean) - np.array([logits.max() + 1, logits.min() - 1])
        intercept = float(scipy.optimize.brentq(excess, *bounds))
        return replace(self, calibration=replace(self.calibration, intercepts=[intercept]))

    def columns(self, output: Tensor) -> dict[str, Any]:
        scores = self.decode(output)
        return {"score": scores, "probability": special.expit(self.calibration.apply(scores))}
