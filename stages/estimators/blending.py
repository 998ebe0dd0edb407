"""Choosing the weights of an ensemble, greedily and with replacement (Caruana et al. 2004)."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..tasks.targets.kinds import Labelled
from ..tasks.targets.regression import Regression

FOLDS = 5
# Starting from several members limits overfitting on a small validation set.
INITIAL_MEMBERS = 3
ROUNDS = 22
# A member with a smaller weight is not worth its inference time.
MIN_WEIGHT = 0.05
MAX_EXAMPLES = 20_000
SLOPES = np.geomspace(1 / 4, 8, 11)


class Blend(NamedTuple):
    """Combines the members' outputs z as Σ_i weights_i · slopes_i · z_i. The weights sum to 1.

    A slope is a member's inverse temperature, so that none wins by its confidence alone.
    """

    weights: np.ndarray
    slopes: np.ndarray

    def __call__(self, outputs: Tensor) -> Tensor:
        """Map (members, k, outputs) to (k, outputs)."""
        return torch.tensordot(outputs.new_tensor(self.weights * self.slopes), outputs, 1)


def cross_fitted(target: Labelled, outputs: Tensor, labels: np.ndarray) -> tuple[Blend, Tensor]:
    """Fit a blend to (members, k, outputs) validation outputs. Also return out-of-fold outputs.

    Each fold is predicted by a blend fitted to the others, so those outputs give an unbiased score.
    The blend returned is the mean of the folds' blends, which has less variance than any one.
    """
    order = np.random.default_rng(0).permutation(len(labels))
    blends = []
    held_out = torch.empty_like(outputs[0])
    for fold in np.array_split(order, min(FOLDS, len(order))):
        train = order[~np.isin(order, fold)][:MAX_EXAMPLES] if len(order) > 1 else order
        blends.append(_select_greedily(target, outputs[:, train], torch.from_numpy(labels[train])))
        held_out[fold] = blends[-1](outputs[:, fold])
    weights, slopes = np.mean(blends, axis=0)
    weights[weights < min(MIN_WEIGHT, weights.max())] = 0
    return Blend(weights / weights.sum(), slopes), held_out


def _select_greedily(target: Labelled, outputs: Tensor, labels: Tensor) -> Blend:
    """Start from the best members. In each round, add the one that most lowers the mean's loss."""

    def loss(output: Tensor) -> float:
        return float(target.loss(output, labels))

    choices = [1.0] if isinstance(target, Regression) else SLOPES.tolist()
    slopes = [min(choices, key=lambda slope: loss(slope * output)) for output in outputs]
    scaled = [slope * output for slope, output in zip(slopes, outputs, strict=True)]
    selected = np.argsort(list(map(loss, scaled)), kind="stable")[:INITIAL_MEMBERS].tolist()
    total = torch.stack([scaled[index] for index in selected]).sum(0)
    for _ in range(ROUNDS):
        losses = [loss((total + output) / (len(selected) + 1)) for output in scaled]
        selected.append(int(np.argmin(losses)))
        total += scaled[selected[-1]]
    return Blend(np.bincount(selected, minlength=len(outputs)) / len(selected), np.array(slopes))
