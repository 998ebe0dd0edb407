"""The base classes of the targets that are learned from labels."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from ...settings.task import CLASS_METRICS
from .calibration import Calibration


@dataclass(frozen=True)
class Supervised(ABC):
    """A target that is learned from labels. `metrics` names the metrics that apply to it.

    In every method, `output` is a model's (n, outputs) logits or values.
    """

    kind: ClassVar[str]
    metrics: ClassVar[tuple[str, ...]]
    calibration: Calibration = field(default_factory=Calibration, kw_only=True)

    @abstractmethod
    def prior(self, labels: np.ndarray) -> np.ndarray:
        """Return the (outputs,) constant output that fits these labels best."""

    @abstractmethod
    def loss(self, output: Tensor, labels: Tensor) -> Tensor:
        """Return the mean loss over the examples."""

    @abstractmethod
    def score(self, output: Tensor, labels: np.ndarray, metric: str) -> float:
        """Compute one of `metrics`."""

    @abstractmethod
    def calibrated(self, output: Tensor, labels: np.ndarray, metric: str) -> Self:
        """Return a copy whose calibration is fitted on these validation examples."""

    @abstractmethod
    def columns(self, output: Tensor) -> dict[str, Any]:
        """Return the predicted columns of the table of predictions."""

    def with_thresholds(self, output: Tensor, labels: np.ndarray, metric: str) -> Self:
        """Return a copy with decision thresholds tuned on these examples, if `metric` has any."""
        return self

    def validate(self, output: Tensor, labels: np.ndarray, metric: str) -> tuple[float, float]:
        """Return the loss and the score of the validation examples."""
        loss = float(self.loss(output, torch.from_numpy(labels).to(output.device)))
        target = self.with_thresholds(output, labels, metric) if math.isfinite(loss) else self
        return loss, target.score(output, labels, metric)

    def scores(self, output: Tensor, labels: np.ndarray, metric: str) -> dict[str, float]:
        """Compute `metric`, and any metrics that are reported beside it."""
        return {metric: self.score(output, labels, metric)}


@dataclass(frozen=True)
class Classification(Supervised):
    """A target with one logit for each class in `names`.

    `weights` are the loss's class weights, if any. Training with them adds their logarithms to the
    logits, so those are subtracted again for probabilities and predictions.
    """

    names: list[str]
    weights: list[float] | None = None
    metrics: ClassVar = CLASS_METRICS

    @property
    def outputs(self) -> int:
        return len(self.names)

    def _weights_like(self, output: Tensor) -> Tensor | None:
        return None if self.weights is None else output.new_tensor(self.weights)

    def _logits(self, output: Tensor) -> np.ndarray:
        """Return (n, classes) float64 logits, corrected for the class weights."""
        return output.cpu().double().numpy() - np.log(self.weights or 1.0)

    def _decision_values(self, logits: np.ndarray) -> np.ndarray:
        """Return (n, classes) values whose argmax, or for multilabel whose sign, is predicted."""
        thresholds = self.calibration.thresholds
        return self.calibration.apply(logits) if thresholds is None else logits - thresholds

    def _columns(
        self, prediction: pa.Array, confidence: np.ndarray, probabilities: np.ndarray
    ) -> dict[str, Any]:
        columns = {"prediction": prediction, "confidence": confidence.astype(np.float32)}
        by_name = np.ascontiguousarray(probabilities.T, np.float32)
        for name, column in zip(self.names, by_name, strict=True):
            columns[f"probability_{name}"] = pa.array(column)
        return columns
