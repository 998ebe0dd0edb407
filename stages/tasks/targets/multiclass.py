"""Multiclass classification, learned by softmax cross-entropy."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
from scipy import special
from torch import Tensor
from torch.nn import functional

from .. import metrics
from .base import Classification
from .calibration import Calibration, class_thresholds, fit_affine, fit_temperature


@dataclass(frozen=True)
class Multiclass(Classification):
    """A target whose labels and predictions are (n,) class indices."""

    kind: ClassVar = "multiclass"

    def balanced(self, labels: np.ndarray) -> Self:
        """Return a copy whose loss gives each class of these labels the same total weight."""
        counts = np.maximum(np.bincount(labels, minlength=self.outputs), 1)
        return replace(self, weights=(counts.mean() / counts).tolist())

    def encode(self, labels: np.ndarray) -> np.ndarray:
        """One-hot encode labels as (n, outputs)."""
        return np.eye(self.outputs)[labels]

    def prior(self, labels: np.ndarray) -> np.ndarray:
        """Return each class's log frequency. An absent class counts as half an example."""
        return np.log(np.maximum(np.bincount(labels, minlength=self.outputs), 0.5) / len(labels))

    def loss(self, output: Tensor, labels: Tensor) -> Tensor:
        # With the classes on the outer axis, torch vectorises the softmax even for few classes.
        by_class = output.T[None]
        return functional.cross_entropy(by_class, labels.long()[None], self._weights_like(output))

    def predict(self, output: Tensor) -> np.ndarray:
        return self._decision_values(self._logits(output.log_softmax(1))).argmax(1)

    def score(self, output: Tensor, labels: np.ndarray, metric: str) -> float:
        if metric == "roc_auc":
            return metrics.multiclass_roc_auc(output.log_softmax(1).cpu().numpy(), labels)
        if metric == "macro_f1":
            return metrics.multiclass_macro_f1(self.predict(output), labels)
        # With one class per example, micro-F1 equals accuracy.
        return metrics.accuracy(self.predict(output), labels)

    def with_thresholds(self, output: Tensor, labels: np.ndarray, metric: str) -> Self:
        if metric != "macro_f1":
            return self
        thresholds = class_thresholds(self._logits(output.log_softmax(1)), labels)
        return replace(self, calibration=Calibration(thresholds=thresholds.tolist()))

    def calibrated(self, output: Tensor, labels: np.ndarray, metric: str) -> Self:
        logits = self._logits(output)
        thresholds = self.with_thresholds(output, labels, metric).calibration.thresholds
        if metric == "roc_auc" or any(thresholds or ()):
            slope, intercepts = fit_affine(logits, labels)
            return replace(self, calibration=Calibration(slope, intercepts.tolist(), thresholds))
        # The score uses the argmax of the logits, which intercepts could change.
        return replace(self, calibration=Calibration(1 / fit_temperature(logits, labels)))

    def columns(self, output: Tensor) -> dict[str, Any]:
        predicted = self.predict(output)
        probabilities = special.softmax(self.calibration.apply(self._logits(output)), axis=1)
        confidence = probabilities[np.arange(len(predicted)), predicted]
        return self._columns(pa.array(self.names).take(predicted), confidence, probabilities)

    def label_column(self, labels: np.ndarray) -> pa.Array:
        """Return the class names, with null for an unknown label."""
        return pa.array(self.names).take(pa.array(labels, mask=labels < 0))
