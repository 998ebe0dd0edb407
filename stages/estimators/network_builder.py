"""A model with its sampler: all that it takes, besides weights, to compute on a view."""

from dataclasses import replace
from typing import TypeVar

import numpy as np
import torch
from scipy import sparse

from ..graph.featureless import one_hot
from ..graph.record import Adjacency
from ..graph.relations import RelationalAdjacency, relational, relations_of
from ..graph.view import View
from ..nn.decoders import build_decoder
from ..nn.network import Network, Shape
from ..nn.readout import Readout
from ..ops.backend import NO_ACCELERATIONS, Accelerations
from ..ops.features import Features
from ..ops.positions import PositionalEncodings
from ..sampling.base import BaseSampler, SamplerInput, Transformed
from ..sampling.history import History
from ..sampling.timed_block import Numbering
from ..settings.model import ModelSettings
from ..settings.registry import load
from ..settings.sampler import SamplerSettings
from ..settings.transform import Transform
from ..storage.artifact import Arrays
from ..storage.models import Choice
from ..training.inference import AnyInference, Inference, SampledInference
from ..training.timed_features import TimedFeatures
from ..transforms.contents import contents_of

Module = TypeVar("Module", bound=torch.nn.Module)


class NetworkBuilder:
    """Builds the network, the features, the sampler and the inference that a choice names."""

    def __init__(
        self,
        model: Choice,
        sampler: Choice,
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
        self._last_history: tuple[View, History] | None = None

    def transforms(self) -> dict[str, Transform]:
        return self.model_settings.transforms() | self.sampler_settings.transforms(
            self.model_settings
        )

    def network(self, shape: Shape, weights: Arrays | None = None) -> Network:
        """A network with the weights given, or fresh ones from torch's generator."""
        network = self._model_module.build(self.model_settings, shape)
        network.decoder = self.decoder(shape)
        network.accelerate(self.accelerations)
        return loaded(network, weights).to(self.device)

    def decoder(self, shape: Shape) -> torch.nn.Module | None:
        """A model's file may have a `build_decoder` of its own for pairs."""
        settings = self.model_settings
        if shape.per_graph is not None:
            return Readout(settings.readout, shape.outputs, shape.per_graph)
        if shape.pairing and hasattr(self._model_module, "build_decoder"):
            return self._model_module.build_decoder(settings, shape)
        return build_decoder(settings.decoder, shape.outputs, shape.pairing)

    def enriched(self, view: View, transformed: Transformed) -> View:
        """The view with the features that the model reads."""
        features = view.features
        if self.model_settings.contents:
            features = contents_of(view, **transformed["contents"])
        if self.model_settings.learn_ids:
            ids = view.imputed(one_hot(np.arange(view.trained_count), view.trained_count))
            kept = [] if self.model_settings.ids_replace_features else [sparse.csr_array(features)]
            features = sparse.hstack([*kept, ids], format="csr")
        return replace(view, features=features)

    def edges(self, view: View) -> Adjacency:
        """The edges along which the model passes messages."""
        settings = self.model_settings
        kinds = relations_of(view, settings.direction, settings.relations)
        return kinds[0] if len(kinds) == 1 else relational(kinds)

    def relation_count(self, view: View) -> int:
        """The kinds of neighbour that have weights of their own, in a view with its `edges`."""
        if history := self._history(view):
            separate = self.model_settings.relations == "separate"
            return max(1, len(Numbering(history).relations)) if separate else 1
        return view.edges.shares.shape[1] if isinstance(view.edges, RelationalAdjacency) else 1

    def _history(self, view: View) -> History | None:
        """The features and the samplers of a view share one, with its sorted lists."""
        if view.database is None:
            return None
        if self._last_history is None or self._last_history[0] is not view:
            self._last_history = view, History(view)
        return self._last_history[1]

    def features(
        self, view: View, transformed: Transformed, labels: np.ndarray | None = None
    ) -> Features:
        """The rows that the first layer reads: a transform's, or the view's with any encodings."""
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
        hidden: np.ndarray | None = None,
        is_training_view: bool = False,
    ) -> AnyInference:
        """What computes a network's outputs for those nodes of a view.

        `labels` and `hidden` are as for `Features`.
        """
        transformed = {
            name: transformed[name]
            for name, transform in self.transforms().items()
            if transform.per_view or (transform.exact and is_training_view)
        }
        features = replace(self.features(view, transformed, labels), hidden=hidden)
        if self._sampler_module.Sampler.evaluates:
            return SampledInference(self.sampler(view, transformed, nodes), features)
        sampler_input = self._sampler_input(view, transformed, nodes)
        expander = self._sampler_module.Sampler.neighbourhoods(self.sampler_settings, sampler_input)
        return Inference(expander, features, self.model_settings.hops(), nodes)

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


def loaded(module: Module, weights: Arrays | None) -> Module:
    """The module, with those weights if any are given."""
    if weights is not None:
        module.load_state_dict({name: torch.from_numpy(w) for name, w in weights.items()})
    return module


def weights_of(network: torch.nn.Module) -> Arrays:
    return {name: tensor.cpu().numpy() for name, tensor in network.state_dict().items()}
