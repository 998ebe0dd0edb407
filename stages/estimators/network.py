"""The estimator that trains a network on a sampler's batches."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, cast

import numpy as np
import torch
from torch import nn

from ..graph.record import Adjacency, Role
from ..graph.view import View
from ..nn.network import Network, Pairing, Shape
from ..ops.backend import upload
from ..ops.features import Features
from ..ops.stopwatch import stopwatch
from ..sampling.base import Transformed
from ..settings.model import ModelSettings
from ..settings.transform import Transform
from ..storage.artifact import Arrays, nested, within
from ..tasks.base import BaseTask, Outputs
from ..training.convex import ConvexTrainer
from ..training.diagnostics import batch_statistics, growth
from ..training.distributed import SINGLE_PROCESS, ProcessGroup
from ..training.embedding_map import embedding_map, plane, spread
from ..training.inference import AnyInference
from ..training.loader import Loader, Step
from ..training.resumable import ResumableTraining
from ..training.trainer import Trainer
from ..transforms.known_labels import KnownLabels
from .base import BaseEstimator, Context, Diagnostics, FitResult, State
from .fine_tuning import start_from
from .memory_check import require_room
from .network_builder import NetworkBuilder, loaded, weights_of
from .network_inputs import NetworkInputs

MOST_PICTURED = 100


class NetworkEstimator(BaseEstimator):
    """Its state is the network's weights, and its `Shape` without the nodes' types.

    Beside the weights lie the arrays of its `inputs`, and any `known` labels that it reads.
    """

    settings: ModelSettings

    def __init__(self, builder: NetworkBuilder, context: Context) -> None:
        super().__init__(builder.model_settings, context)
        self.builder = builder
        # For the two views that were read last, which in a fit train and validate.
        self._recent: dict[View, tuple[View, Transformed]] = {}
        self._shapes: dict[BaseTask, Shape] = {}
        self._extras = NetworkInputs(self.settings, {})
        self._known: KnownLabels | None = None
        self._edges: tuple[Adjacency, Adjacency] | None = None
        # The task or the state that `_extras` and `_known` were made from.
        self._source: BaseTask | State | None = None

    @property
    def device(self) -> torch.device:
        return self.context.device

    @property
    def knows_nodes(self) -> bool:
        return not self.settings.portable()

    @property
    def reads_edge_features(self) -> bool:
        return self.state.metadata.get("edge_features", self._stored_shape().edge_inputs > 0)

    @property
    def scores_from_ends(self) -> bool:
        return not self.settings.reads_common_neighbours

    @property
    def receptive_hops(self) -> int | None:
        return self.settings.hops() if self.settings.plain_inputs() else None

    def transforms(self) -> dict[str, Transform]:
        return self.builder.transforms()

    def fit(self, task: BaseTask, evaluation: View) -> FitResult:
        # `warm_up` may have done this already, so its cost is counted apart.
        self._fit_inputs(task)
        with self._own_generators(), stopwatch() as watch:
            self._trainer = self.trainer(task, evaluation, self.context.process_group)
            training = ResumableTraining(self._trainer, watch, self.context.checkpoint)
            kept = training.fit()
            cost = training.cost()
        cost |= {key: cost[key] + self._inputs_cost[key] for key in ("seconds", "cpu_seconds")}
        self._store(task, self._trainer.network)
        return FitResult(training.epochs, training.seconds, kept, cost)

    def refit(self, task: BaseTask, epochs: int) -> None:
        """The state stays as it was if training diverges or is cut short."""
        with self._own_generators():
            trainer = self.trainer(task, None)
            fixed = {"epochs": epochs, "patience": None, "keep": "last"}
            trainer.training = trainer.training.model_copy(update=fixed)
            kept = trainer.fit(lambda epoch: None)
            if kept == epochs or (kept and trainer.converged):
                self._store(task, trainer.network)

    def _store(self, task: BaseTask, network: Network) -> None:
        metadata = self._shape(task)._asdict()
        del metadata["types"]
        if self.settings.structure:
            metadata["edge_features"] = task.input.view.edges.feature_count > 0
        arrays = weights_of(network) | nested("inputs", self._extras.arrays)
        if self._known:
            arrays |= nested("known", self._known._asdict())
        self.state = self._source = State(arrays, metadata)

    def predict(self, view: View, nodes: np.ndarray) -> Outputs:
        network = self.network(view)
        if self._known is None:
            output, hidden = self.inference(view, nodes)(network)
            return Outputs(output, network.decoder, hidden=hidden, edges=view.edges)
        wholes: list[torch.Tensor] = []
        for positions, unseen in self._known.out_of_fold(view, nodes):
            pieces = self.inference(view, nodes[positions], unseen)(network)
            wholes = wholes or [piece.new_empty(len(nodes), piece.shape[1]) for piece in pieces]
            for whole, piece in zip(wholes, pieces, strict=True):
                whole[upload(positions, whole.device)] = piece
        return Outputs(wholes[0], network.decoder, hidden=wholes[1])

    def pair_decoder(self) -> nn.Module | None:
        with self._own_generators():
            decoder = self.builder.decoder(self._stored_shape())
        weights = {
            name.removeprefix("decoder."): array
            for name, array in self.state.arrays.items()
            if name.startswith("decoder.")
        }
        return None if decoder is None else loaded(decoder, weights).eval()

    def network(self, view: View) -> Network:
        """The trained network, for a view's nodes."""
        shape = self._stored_shape()._replace(types=view.types)
        arrays = self.state.arrays
        if self._source is not self.state:
            self._extras = NetworkInputs(self.settings, within("inputs", arrays))
            self._known = KnownLabels(**within("known", arrays)) if self.settings.labels else None
            self._recent.clear()
            self._source = self.state
        with self._own_generators():
            return self.builder.network(shape, {k: a for k, a in arrays.items() if "/" not in k})

    def inference(
        self, view: View, nodes: np.ndarray, hidden: np.ndarray | None = None
    ) -> AnyInference:
        """`hidden` are nodes whose known labels the network must not read."""
        return self.builder.inference(*self._inputs(view), nodes, self._labels(view), hidden)

    def _labels(self, view: View) -> np.ndarray | None:
        return self._known.on(view) if self._known else None

    def _features(self, view: View) -> Features:
        return self.builder.features(*self._inputs(view), self._labels(view))

    def _fit_inputs(self, task: BaseTask) -> None:
        if self._source is task:
            return
        initial = self.context.initial
        self._extras = NetworkInputs(self.settings, {})
        with stopwatch() as watch:
            self._extras.fit(task.input.view, within("inputs", initial.network if initial else {}))
            self._recent.clear()
            self._inputs(task.input.view)
            self._inputs_cost = watch.cost()
        known = task.known_labels() if self.settings.labels else None
        self._known = known and KnownLabels(*known)
        self._source = task

    def _shape(self, task: BaseTask) -> Shape:
        if task not in self._shapes:
            self._shapes[task] = self._shape_for(task)
        return self._shapes[task]

    def _shape_for(self, task: BaseTask) -> Shape:
        view = task.input.view
        model = self.settings
        edges = self._inputs(view)[0].edges
        return task.shape(self._features(view).width, model.embedding)._replace(
            relations=self.builder.relation_count(self._inputs(view)[0]),
            edge_inputs=edges.feature_count if model.reads_edge_features else 0,
            log_degree=float(np.log1p(view.edges.weighted_degrees[view.visible]).mean()),
        )

    def trainer(
        self, task: BaseTask, evaluation: View | None, process_group: ProcessGroup = SINGLE_PROCESS
    ) -> Trainer:
        """A trainer for a newly initialised network. This seeds torch's generators."""
        training = task.input.training
        self._fit_inputs(task)
        inputs = self._inputs(task.input.view)
        network = self._untrained(task)
        if self.context.initial:
            start_from(self.context.initial, network, self.builder.model_name, task.target)
        sampler = self.builder.sampler(*inputs, task.seed_nodes, task.graph_index)
        require_room(self.builder, sampler)
        loader = Loader(sampler, task, self._features(task.input.view), training, self.context.seed)
        validation = self._validation(task, evaluation) if evaluation else None
        is_convex = self.settings.convex() and task.convex and sampler.repeats_batch
        # The one optimum would keep nothing of a model that it starts from.
        kind = ConvexTrainer if is_convex and not self.context.initial else Trainer
        return kind(network, loader, validation, training, process_group, self.context.deadline)

    def _validation(self, task: BaseTask, view: View) -> AnyInference:
        return self.builder.inference(
            *self._inputs(view),
            task.nodes(Role.VALIDATION),
            self._labels(view),
            is_training_view=view is task.input.view,
        )

    def warm_up(self, task: BaseTask, evaluation: View) -> None:
        with self._own_generators():
            trainer = self.trainer(task, evaluation)
            trainer.step(_first_step(trainer.loader))
            self.inference(evaluation, task.nodes(Role.VALIDATION)[:1])(trainer.network)

    def diagnostics(self, task: BaseTask, evaluation: View) -> Diagnostics:
        network = self._trainer.network
        output, hidden = cast(AnyInference, self._trainer.validation)(network)
        outputs = Outputs(output, network.decoder, hidden=hidden)
        fields = self._sampling_costs(task) | {
            "embedding_spread": spread(hidden),
            "parameters": sum(p.numel() for p in network.parameters() if p.requires_grad),
        }
        drawn = embedding_map(*task.map_points(outputs)) if self.context.is_pictured else {}
        return Diagnostics(fields, self._picture(task, evaluation), drawn)

    def _inputs(self, view: View) -> tuple[View, Transformed]:
        inputs = self._recent.pop(view, None) or self._enriched(view)
        self._recent = dict(list(self._recent.items())[-1:]) | {view: inputs}
        return inputs

    def _enriched(self, view: View) -> tuple[View, Transformed]:
        transformed = view.outputs_of(self.transforms())
        # Views that differ in their features alone share their edges.
        if self._edges is None or self._edges[0] is not view.edges:
            self._edges = view.edges, self.builder.edges(view)
        enriched = self.builder.enriched(self._extras(view), transformed)
        return replace(enriched, edges=self._edges[1]), transformed

    def _stored_shape(self) -> Shape:
        metadata = self.state.metadata
        shape = Shape(**{key: metadata[key] for key in Shape._fields if key in metadata})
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
            "growth": growth(loader.sampler) if self.context.is_pictured else [],
        }


def _first_step(loader: Loader) -> Step | None:
    return next(filter(None, (loader.make(*group, 0) for group in loader.groups(0))), None)
