"""The kinds of target: how each is learned, and how a network's output turns back into one."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self, get_args

import numpy as np
import pyarrow as pa
import torch
from pyarrow import compute
from scipy import special
from torch import Tensor
from torch.nn import functional

from graphmill.storage.artifact import Metadata
from graphmill.tasks import metrics
from graphmill.tasks.calibration import fit_sigmoid, fit_temperature


class _Scored:
    """A target that has `metrics`, of which the `further` ones are reported beside the chosen."""

    further: ClassVar[tuple[str, ...]] = ()
    metrics: Any
    loss: Any
    decode: Any

    def assess(self, output: Tensor, targets: np.ndarray, metric: str) -> tuple[float, float]:
        """The loss and the score."""
        loss = self.loss(output, torch.from_numpy(targets).to(output.device))
        return float(loss), self.metrics[metric](self.decode(output), targets)

    def scores(self, output: Tensor, targets: np.ndarray, metric: str) -> dict[str, float]:
        decoded = self.decode(output)
        return {name: self.metrics[name](decoded, targets) for name in (metric, *self.further)}


@dataclass(frozen=True)
class _Named(_Scored):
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


class Multiclass(_Named):
    """One of several named classes, by softmax and cross-entropy."""

    kind: ClassVar = "classes"
    metrics = metrics.OF_CLASSES

    def balanced(self, targets: np.ndarray) -> Self:
        counts = np.maximum(np.bincount(targets, minlength=self.outputs), 1)
        return replace(self, weights=(counts.mean() / counts).tolist())

    def encode(self, targets: np.ndarray) -> np.ndarray:
        """(n, outputs): outputs that would predict these targets."""
        return np.eye(self.outputs)[targets]

    def loss(self, output: Tensor, targets: Tensor) -> Tensor:
        # With the classes as the outer axis, torch's softmax is vectorised however few they are.
        by_class, weights = output.T[None], self._weights_like(output)
        return functional.cross_entropy(by_class, targets.long()[None], weights)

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
class Multilabel(_Named):
    """Any number of named labels, each by a sigmoid and cross-entropy."""

    separator: str = "|"
    kind: ClassVar = "label sets"
    metrics = metrics.OF_LABEL_SETS

    def balanced(self, targets: np.ndarray) -> Self:
        positives = targets.sum(axis=0)
        odds = np.maximum(len(targets) - positives, 1) / np.maximum(positives, 1)
        return replace(self, weights=odds.tolist())

    def encode(self, targets: np.ndarray) -> np.ndarray:
        return 2.0 * targets - 1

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
class Regression(_Scored):
    """A number, by squared error. The network predicts it in units of the training targets.

    With `logarithm` the targets are the logarithms of what the user wants predicted.
    """

    mean: float
    scale: float
    logarithm: bool = False
    kind: ClassVar = "values"
    metrics = metrics.OF_VALUES

    @property
    def outputs(self) -> int:
        return 1

    def balanced(self, targets: np.ndarray) -> Self:
        return self

    def encode(self, targets: np.ndarray) -> np.ndarray:
        return (targets[:, None] - self.mean) / self.scale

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


@dataclass(frozen=True)
class Links(_Scored):
    """Whether a pair is linked, with the probability σ(slope · score + shift)."""

    k: int
    slope: float = 1.0
    shift: float = 0.0
    kind: ClassVar = "links"
    further = ("roc_auc", "average_precision", "hits")

    @property
    def metrics(self) -> dict[str, Any]:
        return {
            "roc_auc": lambda scores, linked: metrics.area(scores, linked == 1),
            "average_precision": lambda scores, linked: metrics.average_precision(
                scores, linked == 1
            ),
            "hits": lambda scores, linked: metrics.hits(scores, linked == 1, self.k),
        }

    def loss(self, output: Tensor, targets: Tensor) -> Tensor:
        """Links and non-links count half each, however many there are."""
        losses = functional.softplus(output[:, 0] * (1 - 2 * targets))
        sizes = torch.where(targets == 1, targets.sum(), len(targets) - targets.sum())
        return (losses / sizes).sum() / 2

    def decode(self, output: Tensor) -> np.ndarray:
        return output[:, 0].cpu().numpy()

    def calibrated(self, output: Tensor, targets: np.ndarray) -> Self:
        slope, shift = fit_sigmoid(self.decode(output), targets)
        return replace(self, slope=slope, shift=shift)

    def columns(self, output: Tensor) -> dict[str, Any]:
        scores = self.decode(output)
        return {"score": scores, "probability": special.expit(self.slope * scores + self.shift)}


@dataclass(frozen=True)
class Vectors:
    """The embeddings themselves."""

    kind: ClassVar = "vectors"

    def columns(self, output: Tensor) -> dict[str, Any]:
        return {f"h{n}": unit for n, unit in enumerate(output.T.contiguous().cpu().numpy())}


Labelled = Multiclass | Multilabel | Regression
Target = Labelled | Links | Vectors
KINDS: dict[str, type[Target]] = {kind.kind: kind for kind in get_args(Target)}


def target_for(split: Metadata, known: np.ndarray, balanced: bool) -> Labelled:
    """The target for the `known` labels of a split's training part."""
    target: Labelled
    if split["classes"] is None:
        target = Regression(
            float(known.mean()), float(known.std()) or 1.0, split.get("logarithm", False)
        )
    elif known.ndim == 2:
        target = Multilabel(split["classes"], separator=split["separator"])
    else:
        target = Multiclass(split["classes"])
    return target.balanced(known) if balanced else target
