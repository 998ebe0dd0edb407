"""What the methods share that put the graph into the loss, and not into the layers."""

import time
from abc import abstractmethod
from typing import NamedTuple

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from ...errors import GraphmillError
from ...graph.record import Role
from ...graph.view import View
from ...nn.network import TaskLoss
from ...ops.adam import Adam
from ...ops.backend import HOST
from ...ops.features import Features
from ...ops.gather import gather_rows
from ...ops.sparse import Rows
from ...ops.stopwatch import stopwatch
from ...settings.model import EstimatorSettings
from ...settings.training import Training
from ...tasks.base import BaseTask, Outputs
from ...training.trainer import EarlyStopping, Epoch
from ..base import BaseEstimator, FitResult, State
from ..network_builder import weights_of, with_weights


class SemiSupervisedSettings(EstimatorSettings):
    epochs: PositiveInt = Field(default=200, description="Full-batch steps of Adam.")
    learning_rate: PositiveFloat = Field(default=0.01, description="Adam's step size.")
    weight_decay: NonNegativeFloat = Field(default=5e-4, description="The L2 penalty.")

    tasks = ("node",)


class LossInputs(NamedTuple):
    """What a loss may read.

    x:         the features of all n nodes of the training view
    task_loss: from (n, outputs), the task's loss on the training nodes
    """

    task: BaseTask
    x: Rows
    task_loss: TaskLoss
    random: np.random.Generator


class SemiSupervised(BaseEstimator):
    """Its state is the weights of a module, from the epoch with the best validation score."""

    @abstractmethod
    def module(self, inputs: int, outputs: int, nodes: int) -> nn.Module:
        """With fresh weights. `nodes` counts those of the training graph."""

    @abstractmethod
    def loss(self, module: nn.Module, given: LossInputs) -> Tensor:
        """Of one step."""

    def pretrain(self, module: nn.Module, given: LossInputs, evaluation: View) -> None:
        """Any training before the first epoch."""

    def outputs(self, module: nn.Module, view: View, x: Rows, nodes: np.ndarray) -> Tensor:
        """(len(nodes), outputs), where x has those nodes' features."""
        return module(x)

    def fit(self, task: BaseTask, evaluation: View) -> FitResult:
        with torch.random.fork_rng([]), stopwatch() as watch:
            module, given = self._start(task, evaluation)
            validated = task.nodes(Role.VALIDATION)
            held_out = _features(evaluation, validated)
            optimiser = self._optimiser(module)
            stopping = EarlyStopping(Training(epochs=self.settings.epochs, patience=None))
            epochs: list[Epoch] = []
            seconds = []
            while not (stopping.exhausted or (epochs and time.time() > self.context.deadline)):
                loss = descend(optimiser, self.loss(module, given))
                with torch.no_grad():
                    outputs = self.outputs(module, evaluation, held_out, validated)
                epochs.append(Epoch(loss, *task.validate(Outputs(outputs))))
                seconds.append(watch.seconds)
                if epochs[-1].diverged:
                    return FitResult(epochs, seconds, None, watch.cost())
                if stopping.update(epochs[-1]):
                    self._store(module, task)
            return FitResult(epochs, seconds, stopping.kept, watch.cost())

    def refit(self, task: BaseTask, epochs: int) -> None:
        with torch.random.fork_rng([]):
            module, given = self._start(task, task.input.view)
            optimiser = self._optimiser(module)
            losses = [descend(optimiser, self.loss(module, given)) for _ in range(epochs)]
        if np.isfinite(losses).all():
            self._store(module, task)

    @torch.no_grad()
    def predict(self, view: View, nodes: np.ndarray) -> Outputs:
        with torch.random.fork_rng([]):
            module = with_weights(self.module(**self.state.metadata), self.state.arrays)
        return Outputs(self.outputs(module, view, _features(view, nodes), nodes))

    def _start(self, task: BaseTask, evaluation: View) -> tuple[nn.Module, LossInputs]:
        view = task.input.view
        if not len(view.edges.indices):
            raise GraphmillError("This model learns from edges, and training may see none.")
        labelled = task.label_batch(task.seed_nodes, True, np.uint64(0), 0)

        def task_loss(output: Tensor) -> Tensor:
            return task.loss(Outputs(gather_rows(output, task.seed_nodes)), labelled)

        torch.manual_seed(self.context.seed)
        module = self.module(**_sizes(task))
        x = _features(view, np.arange(view.edges.node_count))
        given = LossInputs(task, x, task_loss, np.random.default_rng(self.context.seed))
        self.pretrain(module, given, evaluation)
        return module, given

    def _optimiser(self, module: nn.Module) -> Adam:
        parameters = list(module.parameters())
        return Adam([(parameters, self.settings.weight_decay)], self.settings.learning_rate)

    def _store(self, module: nn.Module, task: BaseTask) -> None:
        weights = {name: array.copy() for name, array in weights_of(module).items()}
        self.state = State(weights, _sizes(task))


def descend(optimiser: Adam, loss: Tensor) -> float:
    """Take one step, and return the loss before it."""
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
    return float(loss.detach())


def squared_distances(z: Tensor, pairs: np.ndarray) -> Tensor:
    """(k,): ‖z_u − z_v‖² for (k, 2) pairs of rows."""
    return (gather_rows(z, pairs[:, 0]) - gather_rows(z, pairs[:, 1])).square().sum(1)


def roughness(z: Tensor, view: View) -> Tensor:
    """The mean of ‖z_u − z_v‖² over the edges, by their weights."""
    edges = view.edges
    distances = squared_distances(z, edges.pairs())
    if edges.weights is None:
        return distances.mean()
    weights = torch.from_numpy(edges.weights)
    return distances @ weights / weights.sum()


def _features(view: View, nodes: np.ndarray) -> Rows:
    return Features(view.features, False, HOST).rows(nodes)


def _sizes(task: BaseTask) -> dict[str, int]:
    nodes, inputs = task.input.view.features.shape
    return {"inputs": inputs, "outputs": task.shape(inputs, 0).outputs, "nodes": nodes}
