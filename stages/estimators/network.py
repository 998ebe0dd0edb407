"""The estimator that trains a neural network on a sampler's batches."""

from contextlib import AbstractContextManager
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import nn

from ..graph.record import Role
from ..graph.view import View
from ..nn.network import Network, Pairing, Shape
from ..ops.backend import upload
from ..ops.stopwatch import stopwatch
from ..settings.model import ModelSettings
from ..settings.transform import Transform
from ..storage.artifact import Arrays, Metadata, add_prefix, select_group
from ..tasks.base import BaseTask, Outputs
from ..tasks.drawing import node_colours, validation_embeddings
from ..training.checkpoint import ResumableTraining
from ..training.convex import ConvexTrainer
from ..training.diagnostics import batch_statistics, receptive_field_sizes
from ..training.distributed import SINGLE_PROCESS, ProcessGroup
from ..training.embedding_map import embedding_map, mean_cosine_distance, pca_2d
from ..training.inference import AnyInference
from ..training.loader import Loader, Step
from ..training.trainer import Trainer
from ..transforms.known_labels import KnownLabels
from .base import BaseEstimator, Context, Diagnostics, FitResult, State
from .fine_tuning import copy_initial_weights
from .network_builder import NetworkBuilder, submodule_weights, weights_of, with_weights
from .network_cost import allot_network
from .network_inputs import NetworkInputs, Preprocessor

# The report draws the nodes' embeddings with their edges only for a graph this small.
MAX_DRAWN_NODES = 100


class _FittedInputs(NamedTuple):
    task: BaseTask
    preprocessor: Preprocessor
    cost: Metadata


class NetworkEstimator(BaseEstimator):
    """A network with its sampler.

    The state's arrays are the weights, the group `inputs` of `NetworkInputs`, and the group `known`
    if the network reads training labels. Its metadata is the `Shape`, without the node types.
    """

    settings: ModelSettings
    allot = staticmethod(allot_network)
    _fitted_inputs: _FittedInputs | None = None

    def __init__(self, builder: NetworkBuilder, context: Context) -> None:
        super().__init__(builder.model_settings, context)
        self.builder = builder

    @property
    def device(self) -> torch.device:
        return self.context.device

    @property
    def is_transductive(self) -> bool:
        return not self.settings.is_inductive()

    @property
    def reads_edge_features(self) -> bool:
        return self.state.metadata.get("edge_features", self._stored_shape().edge_inputs > 0)

    @property
    def scores_from_endpoints(self) -> bool:
        return not self.settings.reads_common_neighbours

    @property
    def receptive_hops(self) -> int | None:
        return self.settings.hops() if self.settings.plain_inputs() else None

    def transforms(self) -> dict[str, Transform]:
        return self.builder.transforms()

    def fit(self, task: BaseTask, evaluation: View) -> FitResult:
        # `warm_up` may have fitted the inputs already, so their cost is measured separately.
        inputs_cost = self._fit_inputs(task, evaluation).cost
        with self._forked_rng(), stopwatch() as watch:
            self._trainer = self.trainer(task, evaluation, self.context.process_group)
            training = ResumableTraining(self._trainer, watch, self.context.checkpoint)
            kept = training.fit()
            cost = training.cost()
        cost |= {key: cost[key] + inputs_cost[key] for key in ("seconds", "cpu_seconds")}
        self._store(task, self._trainer.network)
        return FitResult(training.epochs, training.seconds, kept, cost)

    def refit(self, task: BaseTask, epochs: int) -> None:
        """Train for a fixed number of epochs. The state stays if that diverges or times out."""
        with self._forked_rng():
            trainer = self.trainer(task, None)
            fixed = {"epochs": epochs, "patience": None, "keep": "last"}
            trainer.training = trainer.training.model_copy(update=fixed)
            kept = trainer.fit(lambda epoch: None)
            if kept == epochs or (kept and trainer.converged):
                self._store(task, trainer.network)

    def warm_up(self, task: BaseTask, evaluation: View) -> None:
        with self._forked_rng():
            trainer = self.trainer(task, evaluation)
            trainer.step(_first_step(trainer.loader))
            inputs = self._fit_inputs(task, evaluation).preprocessor(evaluation)
            inputs.inference(task.nodes(Role.VALIDATION)[:1])(trainer.network)

    def trainer(
        self, task: BaseTask, evaluation: View | None, process_group: ProcessGroup = SINGLE_PROCESS
    ) -> Trainer:
        """Return a trainer for a newly initialised network. This seeds torch's generators."""
        training = task.input.training
        preprocessor = self._fit_inputs(task, evaluation).preprocessor
        inputs = preprocessor(task.input.view)
        network = self._untrained(task, preprocessor)
        if initial := self.context.initial:
            copy_initial_weights(initial, network, self.builder.model_name, task.target)
        sampler = inputs.sampler(task.seed_nodes, task.graph_index)
        self.builder.check_memory(sampler)
        loader = Loader(sampler, task, inputs.features(), training, self.context.seed)
        validation = None
        if evaluation:
            nodes = task.nodes(Role.VALIDATION)
            validation = preprocessor(evaluation).inference(
                nodes, is_training_view=evaluation is task.input.view
            )
        is_convex = self.settings.convex() and task.convex and sampler.repeats_batch
        # A convex problem has one optimum, so solving it would discard the initial weights.
        kind = ConvexTrainer if is_convex and not initial else Trainer
        return kind(network, loader, validation, training, process_group, self.context.deadline)

    def prepare(self, view: View) -> None:
        self.prepared = self._load_preprocessor(view)

    def predict(self, view: View, nodes: np.ndarray) -> Outputs:
        network = self.network(view)
        preprocessor = self.prepared or self._load_preprocessor()
        inputs = preprocessor(view)
        if preprocessor.known is None:
            output, hidden = inputs.inference(nodes)(network)
            return Outputs(output, network.decoder, hidden=hidden, edges=view.edges)
        # A training node is predicted out of fold, so that it never reads its own label.
        results: list[torch.Tensor] = []
        for indices, masked in preprocessor.known.out_of_fold(view, nodes):
            chunks = inputs.inference(nodes[indices], masked)(network)
            results = results or [chunk.new_empty(len(nodes), chunk.shape[1]) for chunk in chunks]
            for result, chunk in zip(results, chunks, strict=True):
                result[upload(indices, result.device)] = chunk
        return Outputs(results[0], network.decoder, hidden=results[1])

    def network(self, view: View) -> Network:
        """Build the trained network for the node types of a view."""
        weights = {name: array for name, array in self.state.arrays.items() if "/" not in name}
        with self._forked_rng():
            return self.builder.network(self._stored_shape()._replace(types=view.types), weights)

    def inference(self, view: View, nodes: np.ndarray) -> AnyInference:
        return (self.prepared or self._load_preprocessor())(view).inference(nodes)

    def pair_decoder(self) -> nn.Module | None:
        with self._forked_rng():
            decoder = self.builder.decoder(self._stored_shape())
        weights = submodule_weights(self.state.arrays, "decoder")
        return None if decoder is None else with_weights(decoder, weights).eval()

    def diagnostics(self, task: BaseTask, evaluation: View) -> Diagnostics:
        network = self._trainer.network
        output, hidden = cast(AnyInference, self._trainer.validation)(network)
        outputs = Outputs(output, network.decoder, hidden=hidden)
        fields = self._sampling_costs(task) | {
            "embedding_spread": mean_cosine_distance(hidden),
            "parameters": sum(p.numel() for p in network.parameters() if p.requires_grad),
        }
        is_plotted = self.context.is_plotted
        points = embedding_map(*validation_embeddings(task, outputs)) if is_plotted else {}
        return Diagnostics(fields, self._picture(task, evaluation), points)

    def _fit_inputs(self, task: BaseTask, evaluation: View | None = None) -> _FittedInputs:
        """Fit the preprocessing on the training view, once for each task."""
        if self._fitted_inputs is None or self._fitted_inputs.task is not task:
            initial = self.context.initial
            views = [task.input.view, evaluation or task.input.view]
            known = task.known_labels() if self.settings.labels else None
            with stopwatch() as watch:
                inputs = NetworkInputs(self.settings, {}, views)
                inputs.fit(
                    task.input.view, select_group("inputs", initial.network if initial else {})
                )
                labels = known and KnownLabels(*known)
                preprocessor = Preprocessor(self.builder, inputs, labels, views)
                preprocessor(task.input.view)
                self._fitted_inputs = _FittedInputs(task, preprocessor, watch.cost())
        return self._fitted_inputs

    def _load_preprocessor(self, *cached_views: View) -> Preprocessor:
        arrays = self.state.arrays
        inputs = NetworkInputs(self.settings, select_group("inputs", arrays), cached_views)
        known = KnownLabels(**select_group("known", arrays)) if self.settings.labels else None
        return Preprocessor(self.builder, inputs, known, cached_views)

    def _store(self, task: BaseTask, network: Network) -> None:
        preprocessor = self._fit_inputs(task).preprocessor
        metadata = self._shape(task, preprocessor)._asdict()
        del metadata["types"]
        if self.settings.structure:
            metadata["edge_features"] = task.input.view.edges.feature_count > 0
        arrays = weights_of(network) | add_prefix("inputs", preprocessor.inputs.arrays)
        if preprocessor.known:
            arrays |= add_prefix("known", preprocessor.known._asdict())
        self.state = State(arrays, metadata)
        self.prepared = preprocessor

    def _shape(self, task: BaseTask, preprocessor: Preprocessor) -> Shape:
        view = task.input.view
        inputs = preprocessor(view)
        return task.shape(inputs.features().width, self.settings.embedding)._replace(
            relations=inputs.builder.relation_count(inputs.view),
            edge_inputs=inputs.view.edges.feature_count if self.settings.reads_edge_features else 0,
            log_degree=float(np.log1p(view.edges.weighted_degrees[view.visible]).mean()),
        )

    def _stored_shape(self) -> Shape:
        metadata = self.state.metadata
        shape = Shape(**{key: metadata[key] for key in Shape._fields if key in metadata})
        return shape._replace(pairing=shape.pairing and Pairing(*shape.pairing))

    def _untrained(self, task: BaseTask, preprocessor: Preprocessor) -> Network:
        torch.manual_seed(self.context.seed)
        return self.builder.network(self._shape(task, preprocessor))

    def _forked_rng(self) -> AbstractContextManager:
        """Return a context that restores torch's random generators on exit."""
        return torch.random.fork_rng([self.device] if self.device.type == "cuda" else [])

    def _picture(self, task: BaseTask, evaluation: View) -> Arrays:
        """Project the hidden states of a small graph to 2D, before and after training."""
        edges = evaluation.edges
        if edges.node_count > MAX_DRAWN_NODES or not (classes := node_colours(task)):
            return {}
        with self._forked_rng():
            untrained = self._untrained(task, self.prepared)
        networks = {"untrained": untrained, "trained": self._trainer.network}
        inference = self.inference(evaluation, np.arange(edges.node_count))
        points = {name: pca_2d(inference(network).hidden) for name, network in networks.items()}
        return points | classes | {"edges": edges.pairs()}

    def _sampling_costs(self, task: BaseTask) -> dict[str, Any]:
        """Measure the sampler's time and memory, and the statistics of its batches."""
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
            "growth": receptive_field_sizes(loader.sampler) if self.context.is_plotted else [],
        }


def _first_step(loader: Loader) -> Step | None:
    return next(filter(None, (loader.make(*group, 0) for group in loader.groups(0))), None)
