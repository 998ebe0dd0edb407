"""The estimator that trains a network on a sampler's batches."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import nn

from graphmill.estimators.base import BaseEstimator, Context, Diagnostics, FitResult, State
from graphmill.estimators.fine_tuning import start_from
from graphmill.estimators.memory_check import require_room
from graphmill.estimators.network_builder import NetworkBuilder, loaded, weights_of
from graphmill.graph.record import Role
from graphmill.graph.view import View
from graphmill.nn.decoders import build_decoder
from graphmill.nn.network import Network, Pairing, Shape
from graphmill.ops.stopwatch import stopwatch
from graphmill.sampling.base import Transformed
from graphmill.settings.model import ModelSettings
from graphmill.settings.transform import Transform
from graphmill.storage.artifact import Arrays
from graphmill.tasks.base import BaseTask, Outputs
from graphmill.training.diagnostics import batch_statistics, growth
from graphmill.training.distributed import SINGLE_PROCESS, ProcessGroup
from graphmill.training.embedding_map import embedding_map, plane, spread
from graphmill.training.inference import AnyInference
from graphmill.training.loader import Loader, Step
from graphmill.training.resumable import ResumableTraining
from graphmill.training.trainer import Trainer

MOST_PICTURED = 100


class NetworkEstimator(BaseEstimator):
    """Its state is the network's weights, and its `Shape` without the nodes' types."""

    settings: ModelSettings

    def __init__(self, builder: NetworkBuilder, context: Context) -> None:
        super().__init__(builder.model_settings, context)
        self.builder = builder
        self._inputs = cache(self._enriched)
        self._shape = cache(self._shape_for)

    @property
    def device(self) -> torch.device:
        return self.context.device

    @property
    def knows_nodes(self) -> bool:
        return not self.settings.portable()

    @property
    def reads_edge_features(self) -> bool:
        return self._stored_shape().edge_inputs > 0

    def transforms(self) -> dict[str, Transform]:
        return self.builder.transforms()

    def fit(self, task: BaseTask, evaluation: View) -> FitResult:
        shape = self._shape(task)
        with self._own_generators(), stopwatch() as watch:
            self._trainer = self.trainer(task, evaluation, self.context.process_group)
            training = ResumableTraining(self._trainer, watch, self.context.checkpoint)
            kept = training.fit()
            cost = training.cost()
        stored = {key: value for key, value in shape._asdict().items() if key != "types"}
        self.state = State(weights_of(self._trainer.network), stored)
        return FitResult(training.epochs, training.seconds, kept, cost)

    def predict(self, view: View, nodes: np.ndarray) -> Outputs:
        network = self.network(view)
        output, hidden = self.inference(view, nodes)(network)
        return Outputs(output, network.decoder, hidden=hidden)

    def pair_decoder(self) -> nn.Module | None:
        shape = self._stored_shape()
        with self._own_generators():
            decoder = build_decoder(self.settings.decoder, shape.outputs, shape.pairing)
        weights = {
            name.removeprefix("decoder."): array
            for name, array in self.state.arrays.items()
            if name.startswith("decoder.")
        }
        return None if decoder is None else loaded(decoder, weights)

    def network(self, view: View) -> Network:
        """The trained network, for a view's nodes."""
        shape = self._stored_shape()._replace(types=view.types)
        with self._own_generators():
            return self.builder.network(shape, self.state.arrays)

    def inference(self, view: View, nodes: np.ndarray) -> AnyInference:
        return self.builder.inference(*self._inputs(view), nodes)

    def _shape_for(self, task: BaseTask) -> Shape:
        view = task.input.view
        model = self.settings
        width = self.builder.features(*self._inputs(view)).width
        return task.shape(width, model.embedding)._replace(
            edge_inputs=view.edges.feature_count if model.reads_edge_features else 0,
            log_degree=float(np.log1p(view.edges.weighted_degrees[view.visible]).mean()),
        )

    def trainer(
        self, task: BaseTask, evaluation: View, process_group: ProcessGroup = SINGLE_PROCESS
    ) -> Trainer:
        """A trainer for a newly initialised network. This seeds torch's generators."""
        training = task.input.training
        inputs = self._inputs(task.input.view)
        network = self._untrained(task)
        if self.context.initial:
            start_from(self.context.initial, network, self.builder.model_name, task.target)
        sampler = self.builder.sampler(*inputs, task.seed_nodes, task.graph_index)
        require_room(self.builder, sampler)
        loader = Loader(sampler, task, self.builder.features(*inputs), training, self.context.seed)
        validation = self.inference(evaluation, task.nodes(Role.VALIDATION))
        return Trainer(network, loader, validation, training, process_group)

    def warm_up(self, task: BaseTask, evaluation: View) -> None:
        with self._own_generators():
            trainer = self.trainer(task, evaluation)
            trainer.step(_first_step(trainer.loader))
            self.inference(evaluation, trainer.validation.nodes[:1])(trainer.network)

    def diagnostics(self, task: BaseTask, evaluation: View) -> Diagnostics:
        network = self._trainer.network
        output, hidden = self._trainer.validation(network)
        outputs = Outputs(output, network.decoder, hidden=hidden)
        fields = self._sampling_costs(task) | {
            "embedding_spread": spread(hidden),
            "parameters": sum(p.numel() for p in network.parameters() if p.requires_grad),
        }
        drawn = embedding_map(*task.map_points(outputs)) if self.context.seed == 0 else {}
        return Diagnostics(fields, self._picture(task, evaluation), drawn)

    def _enriched(self, view: View) -> tuple[View, Transformed]:
        transformed = view.outputs_of(self.transforms())
        return self.builder.enriched(view, transformed), transformed

    def _stored_shape(self) -> Shape:
        shape = Shape(**self.state.metadata)
        return shape._replace(pairing=shape.pairing and Pairing(*shape.pairing))

    def _untrained(self, task: BaseTask) -> Network:
        torch.manual_seed(self.context.seed)
        return self.builder.network(self._shape(task))

    @contextmanager
    def _own_generators(self) -> Iterator[None]:
        """Leaves torch's generators as the caller had them."""
        with torch.random.fork_rng([self.device] if self.device.type == "cuda" else []):
            yield

    def _picture(self, task: BaseTask, evaluation: View) -> Arrays:
        edges = evaluation.edges
        if edges.node_count > MOST_PICTURED or not (classes := task.picture_colours()):
            return {}
        with self._own_generators():
            networks = {"untrained": self._untrained(task), "trained": self._trainer.network}
        inference = self.inference(evaluation, np.arange(edges.node_count))
        places = {name: plane(inference(network).hidden) for name, network in networks.items()}
        return places | classes | {"edges": edges.pairs()}

    def _sampling_costs(self, task: BaseTask) -> dict[str, Any]:
        """What the sampler cost, and what its batches are like."""
        loader = self._trainer.loader
        seconds = loader.cpu_seconds
        step = _first_step(loader)
        transforms = self.transforms() | task.input.settings.transforms(task.input.training)
        stored = task.input.view.outputs_of(transforms)
        tables = [stored[name] for name in stored.keys() - self.settings.transforms().keys()]
        tables_mb = sum(array.nbytes for arrays in tables for array in arrays.values()) / 1e6
        return {
            "sampling_cpu_seconds": seconds,
            "sampling_mb": tables_mb + (step.megabytes * (1 + loader.ahead) if step else 0),
            **batch_statistics(loader.sampler, task, self.context.seed),
            "growth": growth(loader.sampler) if self.context.seed == 0 else [],
        }


def _first_step(loader: Loader) -> Step | None:
    return next(filter(None, (loader.make(*group, 0) for group in loader.groups(0))), None)
