"""The kinds of target: how each is learned, and how a network's output turns back into one."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
from torch import Tensor
from torch.nn import functional

from graphmill.tasks import metrics


@dataclass(frozen=True)
class Classes:
    """One of several named classes, by softmax and cross-entropy."""

    names: list[str]
    kind: ClassVar = "classes"
    metrics: ClassVar[dict[str, Any]] = metrics.OF_CLASSES

    @property
    def outputs(self) -> int:
        return len(self.names)

    def loss(self, output: Tensor, targets: Tensor) -> Tensor:
        return functional.cross_entropy(output, targets.long())

    def decode(self, output: Tensor) -> np.ndarray:
        """(n, classes) log-probabilities."""
        return output.log_softmax(1).cpu().numpy()

    def columns(self, output: Tensor) -> dict[str, pa.Array]:
        """Each row's most probable class, and its probability."""
        decoded = self.decode(output)
        prediction = pa.array(self.names).take(decoded.argmax(1))
        return {"prediction": prediction, "confidence": pa.array(np.exp(decoded.max(1)))}


@dataclass(frozen=True)
class Values:
    """A number, by squared error. The network predicts it in units of the training targets."""

    mean: float
    scale: float
    kind: ClassVar = "values"
    metrics: ClassVar[dict[str, Any]] = metrics.OF_VALUES

    @property
    def outputs(self) -> int:
        return 1

    def loss(self, output: Tensor, targets: Tensor) -> Tensor:
        return functional.mse_loss(output[:, 0], (targets - self.mean) / self.scale)

    def decode(self, output: Tensor) -> np.ndarray:
        """(n,) values."""
        return (output[:, 0] * self.scale + self.mean).cpu().numpy()

    def columns(self, output: Tensor) -> dict[str, pa.Array]:
        confidence = pa.nulls(len(output), pa.float32())
        return {"prediction": pa.array(self.decode(output)), "confidence": confidence}


Target = Classes | Values
KINDS: dict[str, type[Target]] = {Classes.kind: Classes, Values.kind: Values}
