"""What the targets that have labels share."""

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
    """A target that is learned from labels. Throughout, `output` is (n, outputs) from a model.

    `metrics` names the metrics that suit it.
    """

    kind: ClassVar[str]
    metrics: ClassVar[tuple[str, ...]]
    calibration: Calibration = field(default_factory=Calibration, kw_only=True)

    @abstractmethod
    def prior(self, labels: np.ndarray) -> np.ndarray:
        """(outputs,): the best output for these labels if all examples must have the same."""

    @abstractmethod
    def loss(self, output: Tensor, labels: Tensor) -> Tensor:
        """The mean over the examples."""

    @abstractmethod
    def score(self, output: Tensor, labels: np.ndarray, metric: str) -> float:
        """The value of one of `metrics`."""

    @abstractmethod
    def calibrated(self, output: Tensor, labels: np.ndarray, metric: str) -> Self:
        """A copy whose calibration is fitted on these validation examples."""

    @abstractmethod
    def columns(self, output: Tensor) -> dict[str, Any]:
        """The columns of the table of predictions."""

    def with_thresholds(self, output: Tensor, labels: np.ndarray, metric: str) -> Self:
        """A copy with the thresholds that suit these validation examples, if the metric has any."""
        return self

    def validate(self, output: Tensor, labels: np.ndarray, metric: str) -> tuple[float, float]:
        """The loss and the score of the validation examples."""
        loss = float(self.loss(output, torch.from_numpy(labels).to(output.device)))
        target = self.with_thresholds(output, labels, metric) if math.isfinite(loss) else self
        return loss, target.score(output, labels, metric)

    def scores(self, output: Tensor, labels: np.ndarray, metric: str) -> dict[str, float]:
        """The score by `metric`, and any that are reported beside it."""
        return {metric: self.score(output, labels, metric)}


@dataclass(frozen=True)
class Classification(Supervised):
    """A target with a logit for each of its `names`.

    `weights` are the class weights of the loss, if it has any. They add their logarithms to the
    logits that a network learns, so probabilities and predictions take those off again.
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
        """(n, names) float64, as a loss without class weights would have left them."""
        return output.cpu().double().numpy() - np.log(self.weights or 1.0)

    def _decision_values(self, logits: np.ndarray) -> np.ndarray:
        """(n, names): the class with the largest is predicted, or each label above 0."""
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
