"""The base of the objectives, which hold the loss, metrics and calibration of a kind of label."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from .calibration import Calibration


@dataclass(frozen=True)
class SupervisedObjective(ABC):
    """An objective with labels. `metric_names` are its metrics.

    In every method, `output` is a model's (n, outputs) logits or values.
    """

    kind: ClassVar[str]
    metric_names: ClassVar[tuple[str, ...]]
    calibration: Calibration = field(default_factory=Calibration, kw_only=True)

    @abstractmethod
    def prior(self, labels: np.ndarray) -> np.ndarray:
        """Return the (outputs,) constant output that fits these labels best."""

    @abstractmethod
    def loss(self, output: Tensor, labels: Tensor) -> Tensor:
        """Return the mean loss over the examples."""

    @abstractmethod
    def metric_value(self, output: Tensor, labels: np.ndarray, metric: str) -> float:
        """Compute one of `metric_names`."""

    @abstractmethod
    def calibrate(self, output: Tensor, labels: np.ndarray, metric: str) -> Self:
        """Return a copy whose calibration is fitted on these validation examples."""

    @abstractmethod
    def columns(
        self, output: Tensor, degrees: np.ndarray | None = None, is_new: np.ndarray | bool = False
    ) -> dict[str, Any]:
        """Return the predicted columns of the table of predictions, for rows of (n,) degrees.

        `is_new` marks the rows with a node that the training graph did not have.
        """

    def with_thresholds(self, output: Tensor, labels: np.ndarray, metric: str) -> Self:
        """Return a copy with decision thresholds tuned on these examples, if `metric` has any."""
        return self

    def validate(self, output: Tensor, labels: np.ndarray, metric: str) -> tuple[float, float]:
        """Return the loss and the metric's value on the validation examples."""
        loss = float(self.loss(output, torch.from_numpy(labels).to(output.device)))
        objective = self.with_thresholds(output, labels, metric) if math.isfinite(loss) else self
        return loss, objective.metric_value(output, labels, metric)

    def compute_metrics(self, output: Tensor, labels: np.ndarray, metric: str) -> dict[str, float]:
        """Compute `metric`, and any metrics that are reported beside it."""
        return {metric: self.metric_value(output, labels, metric)}


@dataclass(frozen=True)
class EmbeddingObjective:
    """The objective of a task whose result is the embeddings themselves."""

    kind: ClassVar = "vectors"

    def columns(
        self, output: Tensor, degrees: np.ndarray | None = None, is_new: np.ndarray | bool = False
    ) -> dict[str, Any]:
        """Split (n, width) embeddings into the columns h0, h1, …"""
        units = output.T.contiguous().cpu().numpy()
        return {f"h{number}": unit for number, unit in enumerate(units)}
