"""The base of the explanations of one prediction, which remove each input in turn (occlusion)."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from torch import Tensor

from ..tasks.objectives.kinds import Objective


class Attribution(NamedTuple):
    """An input's `effect` is the prediction minus the prediction without that input."""

    kind: str
    name: str
    effect: float


class Explanation(ABC):
    """The explanation of a (1, width) `output`, which is calibrated for a (1,) `degree`.

    `quantity` names the output column that is explained: the probability of the most likely class,
    or else the predicted number. `value` is that column's value.
    """

    def __init__(
        self, objective: Objective, output: Tensor, degree: np.ndarray | None, is_new: bool = False
    ) -> None:
        self._objective = objective
        self._degree = degree
        self._is_new = is_new
        columns = objective.columns(output, degree, is_new)
        probabilities = {
            name: np.asarray(column)[0]
            for name, column in columns.items()
            if name.startswith("probability_")
        }
        self.quantity = max(probabilities, key=probabilities.__getitem__, default="prediction")
        self.value = float(np.asarray(columns[self.quantity])[0])

    @abstractmethod
    def attributions(self) -> list[Attribution]:
        """Return the inputs with their effects, in any order."""

    def _values(self, outputs: Tensor) -> np.ndarray:
        """Return the explained quantity of each of (k, width) outputs."""
        degrees = None if self._degree is None else self._degree.repeat(len(outputs))
        columns = self._objective.columns(outputs, degrees, self._is_new)
        return np.asarray(columns[self.quantity], float)
