"""The training loop, with early stopping."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from ..nn.network import Network
from ..ops.adam import Adam
from ..ops.backend import Accelerations
from ..ops.cpu.random import key_of
from ..settings.training import Training
from ..tasks.base import Outputs
from .distributed import SINGLE_PROCESS, ProcessGroup
from .inference import AnyInference
from .loader import Loader, Step
from .replay import Replay


class Epoch(NamedTuple):
    """The results of one epoch."""

    train_loss: float
    validation_loss: float
    validation_score: float

    @property
    def diverged(self) -> bool:
        return not math.isfinite(self.train_loss + self.validation_loss)


class EarlyStopping:
    """Follows the epochs: which one's weights to keep, and when to stop."""

    def __init__(self, training: Training) -> None:
        self._training = training
        self._epochs = self._last_improved = self.kept = 0
        self._best_score = -math.inf
        self._best_loss = math.inf
        self._kept_rank = (-math.inf, -math.inf)

    def update(self, epoch: Epoch) -> bool:
        """Take in the next epoch, and say whether it is the one to keep so far."""
        self._epochs += 1
        score = epoch.validation_score
        loss = epoch.validation_loss
        if score > self._best_score or loss < self._best_loss:
            self._last_improved = self._epochs
        self._best_score = max(score, self._best_score)
        self._best_loss = min(loss, self._best_loss)
        ranks = {"score": (score, -loss), "loss": (-loss, 0), "last": (self._epochs, 0)}
        if ranks[self._training.keep] > self._kept_rank:
            self._kept_rank = ranks[self._training.keep]
            self.kept = self._epochs
        return self.kept == self._epochs

    @property
    def exhausted(self) -> bool:
        patience = self._training.patience or math.inf
        return (
            self._epochs >= self._training.epochs or self._epochs - self._last_improved >= patience
        )


@dataclass
class Trainer:
    """Trains `network` in place. It reads training and validation labels only.

    No epoch but the first starts after `deadline`.
    """

    network: Network
    loader: Loader
    validation: AnyInference | None
    training: Training
    process_group: ProcessGroup = SINGLE_PROCESS
    deadline: float = math.inf

    def __post_init__(self) -> None:
        first = _first_parameters(self.network)
        later = [p for p in self.network.parameters() if all(p is not other for other in first)]
        decay = self.training.weight_decay
        later_decay = decay if self.training.decayed == "all" else 0.0
        self.optimiser = Adam([(first, decay), (later, later_decay)], self.training.learning_rate)
        self._parameters = [*first, *later]
        self._weights = self.network.state_dict()
        self._kept = {name: weight.clone() for name, weight in self._weights.items()}
        replays = Accelerations.named(self.training.accelerate).replay and first[0].is_cuda
        self.replay = Replay(self.network) if replays else None

    @property
    def converged(self) -> bool:
        """Whether further epochs would change nothing."""
        return False

    def state(self) -> dict[str, Tensor]:
        """The tensors that training changes, not copied, for a checkpoint to save and overwrite."""
        parts = {
            "weights": self._weights,
            "kept": self._kept,
            "optimiser": self.optimiser.state(),
            "sampler": self.loader.sampler.state(),
        }
        return {
            f"{part}/{name}": tensor
            for part, tensors in parts.items()
            for name, tensor in tensors.items()
        }

    def _loss(self, step: Step) -> Tensor:
        def task_loss(output: Tensor) -> Tensor:
            return self.loader.task.loss(Outputs(output, self.network.decoder), step.label_batch)

        if self.replay:
            return self.replay.loss(step, task_loss)
        return self.network.loss(step.blocks, step.x, task_loss)

    def step(self, step: Step | None) -> tuple[Tensor, int]:
        """One update, unless no worker has a step. Returns the summed loss and the label count."""
        loss = self._loss(step) if step else self._parameters[0].new_zeros(())
        size = step.label_batch.size if step else 0
        self.optimiser.zero_grad()
        if step:
            loss.backward()
        loss, size = self.process_group.all_reduce(self._parameters, loss.detach() * size, size)
        self.optimiser.step()
        if step:
            self.loader.sampler.learn(step.batch)
        return loss, size

    def train(self, number: int) -> float:
        """The steps of one epoch. Returns their mean loss."""
        self.network.train()
        # Each worker needs its own dropout, and only the main one's generator is checkpointed.
        if not self.process_group.is_main:
            torch.manual_seed(int(key_of(self.loader.seed, number, self.process_group.rank)))
        losses = []
        labels = 0
        with self.loader.epoch(number, self.process_group) as steps:
            while True:
                loss, size = self.step(next(steps, None))
                if not size:  # no worker has a step left
                    break
                losses.append(loss)
                labels += size
        return float(sum(losses)) / max(1, labels)

    def epoch(self, number: int) -> Epoch:
        """Train for one epoch, and validate."""
        epoch = Epoch(self.train(number), math.nan, math.nan)
        if self.validation is None:
            return Epoch(epoch.train_loss, 0.0, 0.0)
        if self.process_group.is_main:
            outputs = Outputs(self.validation(self.network).output, self.network.decoder)
            epoch = Epoch(epoch.train_loss, *self.loader.task.validate(outputs))
        return self.process_group.broadcast(epoch)

    def fit(
        self, after_epoch: Callable[[Epoch], None], earlier: Sequence[Epoch] = ()
    ) -> int | None:
        """Train on from the `earlier` epochs, and leave the kept weights in the network.

        Returns the kept epoch, counted from 1, or None if a loss stopped being finite.
        """
        stopping = EarlyStopping(self.training)
        for epoch in earlier:
            stopping.update(epoch)
        number = len(earlier)
        while not (stopping.exhausted or self.converged):
            if number and time.time() > self.deadline:
                break
            number += 1
            epoch = self.epoch(number)
            if stopping.update(epoch):
                for name, weight in self._weights.items():
                    self._kept[name].copy_(weight)
            after_epoch(epoch)
            if epoch.diverged:
                return None
        self.network.load_state_dict(self._kept)
        return stopping.kept


def _first_parameters(network: Network) -> list[Tensor]:
    """The parameters of the layers up to the first that has a weight matrix."""
    parameters: list[Tensor] = []
    for layer in network:
        parameters += layer.parameters()
        if any(parameter.dim() > 1 for parameter in parameters):
            break
    return parameters
