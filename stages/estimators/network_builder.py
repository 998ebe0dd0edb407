"""Construction of a network, its sampler and its inference from their names and settings."""

from copy import copy
from dataclasses import replace
from typing import Self, TypeVar

import numpy as np
import torch
from scipy import sparse

from ..graph.featureless import one_hot
from ..graph.record import Adjacency
from ..graph.relations import RelationalAdjacency, relational, relations_of
from ..graph.view import View
from ..io.limits import require_memory
from ..nn.decoders import build_decoder
from ..nn.network import Network, Shape
from ..nn.readout import Readout
from ..ops.backend import NO_ACCELERATIONS, Accelerations
from ..ops.features import Features, PositionalEncodings
from ..sampling.base import BaseSampler, SamplerInput, Transformed
from ..sampling.history import History
from ..sampling.timed_block import GlobalRowIds
from ..settings.method import NamedSettings
from ..settings.model import ModelSettings
from ..settings.registry import load
from ..settings.sampler import SamplerSettings
from ..settings.transform import Transform
from ..storage.artifact import Arrays
from ..training.inference import AnyInference, Inference, SampledInference
from ..training.timed_features import TimedFeatures
from ..transforms.contents import contents_of

Module = TypeVar("Module", bound=torch.nn.Module)

# Lower bounds, so that the memory check rejects nothing that could run. An edge is stored in a
# block and in its matrix. A hidden state is held before and after activation, and as a gradient.
EDGE_BYTES = 20
STATE_COPIES = 3


class NetworkBuilder:
    """Builds the objects that train and evaluate one architecture with one sampler."""

    def __init__(
        self,
        model: NamedSettings,
        sampler: NamedSettings,
        device: torch.device,
        accelerations: Accelerations = NO_ACCELERATIONS,
    ) -> None:
        self.model_name = model.name
        self.sampler_name = sampler.name
        self.device = device
        self.accelerations = accelerations
        self._model_module = load("nn", model.name)
        self._sampler_module = load("sampling", sampler.name)
        self.model_settings: ModelSettings = self._model_module.Settings(**model.settings)
        self.sampler_settings: SamplerSettings = self._sampler_module.Settings(**sampler.settings)
        self._bound_history: dict[View, History | None] = {}

    def bound_to(self, view: View) -> Self:
        """Return a copy whose features and samplers of this view share one sorted `History`."""
        builder = copy(self)
        builder._bound_history = {view: self._history(view)}
        return builder

    def transforms(self) -> dict[str, Transform]:
        return self.model_settings.transforms() | self.sampler_settings.transforms(
            self.model_settings
        )

    def network(self, shape: Shape, weights: Arrays | None = None) -> Network:
        """Build a network. Without `weights`, it is initialised from torch's generator."""
        network = self._model_module.build(self.model_settings, shape)
        network.decoder = self.decoder(shape)
        network.accelerate(self.accelerations)
        return with_weights(network, weights).to(self.device)

    def decoder(self, shape: Shape) -> torch.nn.Module | None:
        """Build the decoder for graphs or pairs. A model's module may define `build_decoder`."""
        settings = self.model_settings
        if shape.per_graph is not None:
            return Readout(settings.readout, shape.outputs, shape.per_graph)
        if shape.pairing and hasattr(self._model_module, "build_decoder"):
            return self._model_module.build_decoder(settings, shape)
        return build_decoder(settings.decoder, shape.outputs, shape.pairing)

    def enriched(self, view: View, transformed: Transformed) -> View:
        """Apply the settings `contents` and `learn_ids` to the features of a view."""
        settings = self.model_settings
        features = view.features
        if settings.contents:
            features = contents_of(view, **transformed["contents"])
        if settings.learn_ids:
            ids = view.imputed(one_hot(np.arange(view.trained_count), view.trained_count))
            blocks = [] if settings.ids_replace_features else [sparse.csr_array(features)]
            features = sparse.hstack([*blocks, ids], format="csr")
        return replace(view, features=features)

    def edges(self, view: View) -> Adjacency:
        """Return the edges along which the model passes messages."""
        settings = self.model_settings
        relations = relations_of(view, settings.direction, settings.relations)
        return relations[0] if len(relations) == 1 else relational(relations)

    def relation_count(self, view: View) -> int:
        """Count the relations with separate weights. The view's edges must come from `edges`."""
        if history := self._history(view):
            separate = self.model_settings.relations == "separate"
            return max(1, len(GlobalRowIds(history).relations)) if separate else 1
        return view.edges.shares.shape[1] if isinstance(view.edges, RelationalAdjacency) else 1

    def _history(self, view: View) -> History | None:
        return (self._bound_history.get(view) or History(view)) if view.database else None

    def features(
        self, view: View, transformed: Transformed, labels: np.ndarray | None = None
    ) -> Features:
        """Return the first layer's input: a transform's output, or the view's features."""
        if history := self._history(view):
            return TimedFeatures(
                view.features,
                unit=False,
                device=self.device,
                accelerations=self.accelerations,
                history=history,
                with_parents=not self.model_settings.hops(),
            )
        if "features" in transformed:
            matrix = transformed["features"]["features"]
            return Features(matrix, False, self.device, accelerations=self.accelerations)
        if "positions" in transformed:
            positions = transformed["positions"]["positions"]
        else:
            positions = np.empty((view.edges.node_count, 0), np.float32)
        encodings = PositionalEncodings(
            positions,
            unsigned=self.model_settings.positional == "laplacian",
            noise=self.model_settings.random_features,
        )
        return Features(
            view.features,
            unit=self.model_settings.unit_features,
            device=self.device,
            encodings=encodings if encodings.width else None,
            accelerations=self.accelerations,
            labels=labels,
        )

    def sampler(
        self,
        view: View,
        transformed: Transformed,
        seed_nodes: np.ndarray,
        graph_index: np.ndarray | None = None,
    ) -> BaseSampler:
        sampler_input = self._sampler_input(view, transformed, seed_nodes, graph_index)
        return self._sampler_module.Sampler(self.sampler_settings, sampler_input)

    def inference(
        self,
        view: View,
        transformed: Transformed,
        nodes: np.ndarray,
        labels: np.ndarray | None = None,
        masked: np.ndarray | None = None,
        is_training_view: bool = False,
    ) -> AnyInference:
        """Set up inference for some nodes. The network cannot read the `masked` nodes' labels."""
        transformed = {
            name: transformed[name]
            for name, transform in self.transforms().items()
            if transform.per_view or (transform.exact and is_training_view)
        }
        features = replace(self.features(view, transformed, labels), hidden=masked)
        if self._sampler_module.Sampler.evaluates:
            return SampledInference(self.sampler(view, transformed, nodes), features)
        sampler_input = self._sampler_input(view, transformed, nodes)
        expander = self._sampler_module.Sampler.neighbourhoods(self.sampler_settings, sampler_input)
        return Inference(expander, features, self.model_settings.hops(), nodes)

    def check_memory(self, sampler: BaseSampler) -> None:
        """Raise an error before training starts if a step cannot fit in memory."""
        if not (extent := sampler.extent()):
            return
        model = self.model_settings
        size = EDGE_BYTES * sum(edges for _, edges in set(extent))
        if self.device.type == "cpu":
            features = sampler.input.features
            size += extent[0][0] * features[0].nbytes if isinstance(features, np.ndarray) else 0
            layers = extent[1:] if model.hops() == model.depth else []
            size += sum(4 * STATE_COPIES * model.width * rows for rows, _ in layers)
        work = f"Training {self.model_name} with the sampler {self.sampler_name}"
        require_memory(size, work, self.memory_advice())

    def memory_advice(self) -> str:
        if self.sampler_name in ("neighbor", "minibatch", "temporal"):
            return "Lower its `batch_size` or `fanout`."
        suitable = "neighbor" if self.model_settings.hops() else "minibatch"
        return f"The sampler {suitable} holds only a batch at a time."

    def _sampler_input(
        self,
        view: View,
        transformed: Transformed,
        seed_nodes: np.ndarray,
        graph_index: np.ndarray | None = None,
    ) -> SamplerInput:
        edges = view.edges
        if arrays := transformed.get("edges"):
            edges = Adjacency(arrays["indptr"], arrays["indices"], features=arrays["features"])
        return SamplerInput(
            edges,
            seed_nodes,
            hops=self.model_settings.hops(),
            transformed=transformed,
            features=view.features,
            graph_index=graph_index,
            device=self.device,
            accelerations=self.accelerations,
            history=self._history(view),
            separate_relations=self.model_settings.relations == "separate",
        )


def with_weights(module: Module, weights: Arrays | None) -> Module:
    if weights is not None:
        module.load_state_dict({name: torch.from_numpy(w) for name, w in weights.items()})
    return module


def submodule_weights(weights: Arrays, path: str) -> Arrays:
    prefix = f"{path}."
    return {name.removeprefix(prefix): w for name, w in weights.items() if name.startswith(prefix)}


def weights_of(network: torch.nn.Module) -> Arrays:
    return {name: tensor.cpu().numpy() for name, tensor in network.state_dict().items()}
