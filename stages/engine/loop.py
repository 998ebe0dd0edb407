"""The one training loop."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from graphmill.engine.inference import Evaluation
from graphmill.kernels.features import Features
from graphmill.models.network import Network
from graphmill.samplers.base import BaseSampler, Batch
from graphmill.study.settings import Training
from graphmill.tasks.node import Task


class Epoch(NamedTuple):
    train_loss: float
    validation_loss: float
    validation_score: float

    @property
    def diverged(self) -> bool:
        return not math.isfinite(self.train_loss + self.validation_loss)


class Selection:
    """Follows the epochs: which one's weights to keep, and when to stop."""

    def __init__(self, training: Training) -> None:
        self._training = training
        self._epochs = self._improved = self.kept = 0
        self._score, self._loss, self._rank = -math.inf, math.inf, (-math.inf, -math.inf)

    def keeps(self, epoch: Epoch) -> bool:
        """Take in the next epoch, and say whether it is the one to keep so far."""
        self._epochs += 1
        score, loss = epoch.validation_score, epoch.validation_loss
        if score > self._score or loss < self._loss:
            self._improved = self._epochs
        self._score, self._loss = max(score, self._score), min(loss, self._loss)
        ranks = {"score": (score, -loss), "loss": (-loss, 0), "last": (self._epochs, 0)}
        if ranks[self._training.keep] > self._rank:
            self._rank, self.kept = ranks[self._training.keep], self._epochs
        return self.kept == self._epochs

    @property
    def exhausted(self) -> bool:
        patience = self._training.patience or math.inf
        return self._epochs >= self._training.epochs or self._epochs - self._improved >= patience


@dataclass
class Trainer:
    """Trains `network` in place. It reads the labels of batch targets and validation nodes only."""

    network: Network
    task: Task
    sampler: BaseSampler
    features: Features
    validation: Evaluation
    training: Training
    seed: int

    def __post_init__(self) -> None:
        layers = [list(layer.parameters()) for layer in self.network]
        # The first layer that has a weight matrix, with any that come before it.
        end = 1 + next(n for n, own in enumerate(layers) if any(p.dim() > 1 for p in own))
        decay = self.training.weight_decay
        later_decay = decay if self.training.decayed == "all" else 0.0
        groups = [
            {"params": [p for own in layers[:end] for p in own], "weight_decay": decay},
            {"params": [p for own in layers[end:] for p in own], "weight_decay": later_decay},
        ]
        self.optimiser = torch.optim.Adam(groups, self.training.learning_rate, fused=True)
        self._fetched: Batch | None = None

    def step(self, batch: Batch) -> Tensor:
        """One update. Returns the batch's summed loss."""
        if batch is not self._fetched:  # full-batch training repeats its batch
            self._fetched, self._x = batch, self.features.rows(batch.inputs)
        loss = self.task.loss(self.network(batch.blocks, self._x), batch.targets)
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step()
        self.sampler.learn(batch)
        return loss.detach() * len(batch.targets)

    def epoch(self, number: int) -> Epoch:
        self.network.train()
        total = sum(self.step(batch) for batch in self.sampler.epoch(self.seed, number))
        output, nodes = self.validation(self.network).output, self.validation.nodes
        train_loss = float(total) / len(self.sampler.scene.targets)
        return Epoch(
            train_loss, float(self.task.loss(output, nodes)), self.task.score(output, nodes)
        )

    def fit(self, after_epoch: Callable[[Epoch], None]) -> int | None:
        """Train until told to stop, and leave the kept weights in the network.

        Returns the kept epoch, counted from 1, or None if a loss stopped being finite.
        """
        selection, number = Selection(self.training), 0
        while not selection.exhausted:
            after_epoch(epoch := self.epoch(number := number + 1))
            if epoch.diverged:
                return None
            if selection.keeps(epoch):
                weights = {name: w.clone() for name, w in self.network.state_dict().items()}
        self.network.load_state_dict(weights)
        return selection.kept
