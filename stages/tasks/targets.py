"""The kinds of target: how each is learned, and how a network's output turns back into one."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
import torch
from pyarrow import compute
from scipy import special
from torch import Tensor
from torch.nn import functional

from graphmill.tasks import metrics
from graphmill.tasks.calibration import fit_temperature


@dataclass(frozen=True)
class _Named:
    """A target with an output for each of its `names`.

    `weights` are those of the loss, if it is balanced. The probabilities undo them, and divide by
    the `temperature`; what is predicted depends on neither.
    """

    names: list[str]
    weights: list[float] | None = None
    temperature: float = 1.0

    @property
    def outputs(self) -> int:
        return len(self.names)

    def _weights_like(self, output: Tensor) -> Tensor | None:
        return None if self.weights is None else output.new_tensor(self.weights)

    def _logits(self, output: Tensor) -> np.ndarray:
        """(n, names) float64, as an unweighted loss would have left them."""
        return output.cpu().double().numpy() - np.log(self.weights or 1.0)

    def _table(self, prediction: pa.Array, confidence: np.ndarray, p: np.ndarray) -> dict[str, Any]:
        each = zip(self.names, np.ascontiguousarray(p.T, np.float32), strict=True)
        chances = {f"probability_{name}": pa.array(column) for name, column in each}
        return {"prediction": prediction, "confidence": confidence.astype(np.float32)} | chances


class Classes(_Named):
    """One of several named classes, by softmax and cross-entropy."""

    kind: ClassVar = "classes"
    metrics: ClassVar[dict[str, Any]] = metrics.OF_CLASSES

    def balanced(self, targets: np.ndarray) -> Self:
        counts = np.maximum(np.bincount(targets, minlength=self.outputs), 1)
        return replace(self, weights=(counts.mean() / counts).tolist())

    def loss(self, output: Tensor, targets: Tensor) -> Tensor:
        return functional.cross_entropy(output, targets.long(), self._weights_like(output))

    def decode(self, output: Tensor) -> np.ndarray:
        """(n, classes) log-probabilities."""
        return output.log_softmax(1).cpu().numpy()

    def calibrated(self, output: Tensor, targets: np.ndarray) -> Self:
        return replace(self, temperature=fit_temperature(self._logits(output), targets))

    def columns(self, output: Tensor) -> dict[str, Any]:
        chosen = self.decode(output).argmax(1)
        p = special.softmax(self._logits(output) / self.temperature, axis=1)
        return self._table(pa.array(self.names).take(chosen), p[np.arange(len(p)), chosen], p)


@dataclass(frozen=True)
class LabelSets(_Named):
    """Any number of named labels, each by a sigmoid and cross-entropy."""

    separator: str = "|"
    kind: ClassVar = "label sets"
    metrics: ClassVar[dict[str, Any]] = metrics.OF_LABEL_SETS

    def balanced(self, targets: np.ndarray) -> Self:
        positives = targets.sum(axis=0)
        odds = np.maximum(len(targets) - positives, 1) / np.maximum(positives, 1)
        return replace(self, weights=odds.tolist())

    def loss(self, output: Tensor, targets: Tensor) -> Tensor:
        # Summed over the labels, so that weight decay does not outweigh each of many.
        return self.outputs * functional.binary_cross_entropy_with_logits(
            output, targets.float(), pos_weight=self._weights_like(output)
        )

    def decode(self, output: Tensor) -> np.ndarray:
        """(n, labels) log-odds."""
        return output.cpu().numpy()

    def calibrated(self, output: Tensor, targets: np.ndarray) -> Self:
        odds = self._logits(output).ravel()
        pairs = np.column_stack([np.zeros_like(odds), odds])
        return replace(self, temperature=fit_temperature(pairs, targets.ravel()))

    def columns(self, output: Tensor) -> dict[str, Any]:
        """The confidence is the chance that the whole set is right, if labels err independently."""
        chosen, p = self.decode(output) > 0, special.expit(self._logits(output) / self.temperature)
        offsets = np.r_[0, np.cumsum(chosen.sum(axis=1))]
        sets = pa.LargeListArray.from_arrays(
            offsets, pa.array(self.names).take(chosen.nonzero()[1])
        )
        confidence = np.where(chosen, p, 1 - p).prod(axis=1)
        return self._table(compute.binary_join(sets, self.separator), confidence, p)


@dataclass(frozen=True)
class Values:
    """A number, by squared error. The network predicts it in units of the training targets.

    With `logarithm` the targets are the logarithms of what the user wants predicted.
    """

    mean: float
    scale: float
    logarithm: bool = False
    kind: ClassVar = "values"
    metrics: ClassVar[dict[str, Any]] = metrics.OF_VALUES

    @property
    def outputs(self) -> int:
        return 1

    def balanced(self, targets: np.ndarray) -> Self:
        return self

    def loss(self, output: Tensor, targets: Tensor) -> Tensor:
        return functional.mse_loss(output[:, 0], ((targets - self.mean) / self.scale).float())

    def decode(self, output: Tensor) -> np.ndarray:
        """(n,) float64 values."""
        return output[:, 0].to("cpu", torch.float64).numpy() * self.scale + self.mean

    def calibrated(self, output: Tensor, targets: np.ndarray) -> Self:
        return self

    def columns(self, output: Tensor) -> dict[str, Any]:
        values, confidence = self.decode(output), pa.nulls(len(output), pa.float32())
        return {
            "prediction": np.exp(values) if self.logarithm else values,
            "confidence": confidence,
        }


Target = Classes | LabelSets | Values
KINDS: dict[str, type[Target]] = {kind.kind: kind for kind in (Classes, LabelSets, Values)}
