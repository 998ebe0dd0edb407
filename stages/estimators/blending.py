"""Choosing the weights of an ensemble, greedily and with replacement (Caruana et al. 2004)."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..tasks.targets.kinds import Labelled
from ..tasks.targets.regression import Regression

FOLDS = 5
# Starting from several members keeps a few examples from handing all to a lucky one.
FIRST_TAKEN = 3
ROUNDS = 22
# A member with less is not worth its time in a prediction.
LEAST_WEIGHT = 0.05
MOST_EXAMPLES = 20_000
SLOPES = np.geomspace(1 / 4, 8, 11)


class Blend(NamedTuple):
    """The output is Σ_i weights_i · slopes_i · z_i. The weights sum to 1.

    A slope is the inverse of a member's temperature, so that none wins by its confidence alone.
    """

    weights: np.ndarray
    slopes: np.ndarray

    def __call__(self, outputs: Tensor) -> Tensor:
        """(members, k, outputs) → (k, outputs)."""
        return torch.tensordot(outputs.new_tensor(self.weights * self.slopes), outputs, 1)


def cross_fitted(target: Labelled, outputs: Tensor, labels: np.ndarray) -> tuple[Blend, Tensor]:
    """The blend for (members, k, outputs) on the validation examples, and outputs to score it by.

    A blend is chosen without each fold and predicts that fold, so no example judges weights that it
    helped to choose. The result is the mean of those blends, which is steadier than any one.
    """
    order = np.random.default_rng(0).permutation(len(labels))
    blends = []
    held_out = torch.empty_like(outputs[0])
    for fold in np.array_split(order, min(FOLDS, len(order))):
        others = order[~np.isin(order, fold)][:MOST_EXAMPLES] if len(order) > 1 else order
        blends.append(greedy(target, outputs[:, others], torch.from_numpy(labels[others])))
        held_out[fold] = blends[-1](outputs[:, fold])
    weights, slopes = np.mean(blends, axis=0)
    weights[weights < min(LEAST_WEIGHT, weights.max())] = 0
    return Blend(weights / weights.sum(), slopes), held_out


def greedy(target: Labelled, outputs: Tensor, labels: Tensor) -> Blend:
    """From the best few on, each round adds the member that gives the mean the least loss."""

    def loss(output: Tensor) -> float:
        return float(target.loss(output, labels))

    choices = [1.0] if isinstance(target, Regression) else SLOPES.tolist()
    slopes = [min(choices, key=lambda slope: loss(slope * output)) for output in outputs]
    tempered = [slope * output for slope, output in zip(slopes, outputs, strict=True)]
    taken = np.argsort(list(map(loss, tempered)), kind="stable")[:FIRST_TAKEN].tolist()
    total = torch.stack([tempered[number] for number in taken]).sum(0)
    for _ in range(ROUNDS):
        with_each = [loss((total + output) / (len(taken) + 1)) for output in tempered]
        taken.append(int(np.argmin(with_each)))
        total += tempered[taken[-1]]
    return Blend(np.bincount(taken, minlength=len(outputs)) / len(taken), np.array(slopes))
