"""Running a saved model's preprocessing and estimator on a graph that is already encoded."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import torch

from ..errors import GraphmillError
from ..graph.flatten import all_edges
from ..graph.record import Graph
from ..graph.view import NodeMatching, View, k_hop_subgraph, whole_view
from ..io.ids import index_of
from ..ranking.products import ProductScorer
from ..settings.registry import load
from ..storage.models import StoredModel
from ..tasks.base import Outputs
from ..tasks.objectives.kinds import read_objective
from .base import BaseEstimator, Context, State
from .registry import build_estimator

MISSING_GRAPH = (
    "The model was saved by Graphmill 0.1.0 without its training graph, which is no longer in "
    "data/."
)


def with_transforms(estimator: BaseEstimator, view: View) -> View:
    """Return the view with the estimator's per-view preprocessing computed for it."""
    outputs = {
        transform.key: load("transforms", transform.method).compute(view, **transform.options)
        for transform in estimator.transforms().values()
        if transform.per_view
    }
    return replace(view, transformed={**view.transformed, **outputs})


class RestoredModel:
    """A saved model's prepared estimator and calibrated objective.

    Attributes:
        graph: The training graph, which holds the fitted encoders.
        missing_graph: An explanation, if that graph has only its encoders and no rows.
        refusal: The reason why the model cannot read new tables, if it cannot.
    """

    def __init__(self, model: StoredModel, device: torch.device) -> None:
        self.model = model
        self.metadata = metadata = model.metadata
        self.graph = model.graph
        self.objective = read_objective(metadata.target)
        context = Context(model.provenance["seed"], device)
        state = State(model.weights, metadata.estimator)
        self.estimator = build_estimator(metadata.model, metadata.sampler, context, state)
        self._training_view = whole_view(self.graph)
        self.estimator.prepare(self._training_view)
        self.missing_graph = "" if metadata.has_training_rows else MISSING_GRAPH
        self.refusal = metadata.refusal
        relations = self.graph.relations.values()
        is_precomputed = any(r.edges.n_features and not r.encoding.columns for r in relations)
        has_encoders = any(r.encoding.columns for r in relations) and not is_precomputed
        if not (self.refusal or has_encoders) and self.estimator.reads_edge_features:
            self.refusal = "it reads features of the edges that did not come from a table's columns"

    def require_training_graph(self) -> None:
        if self.missing_graph:
            raise GraphmillError(f"{self.missing_graph} Run its study again.")

    @cached_property
    def stored_outputs(self) -> Outputs:
        """The outputs for all nodes of the training graph, in a model of pairs or of lists."""
        index = self.model.index
        assert index
        vectors = torch.from_numpy(index.vectors)
        if index.factors:
            return Outputs(vectors, scorer=ProductScorer(index.factors))
        if index.vectors.size:
            return Outputs(vectors, self.estimator.pair_decoder(), edges=all_edges(self.graph))
        return self._transform_and_predict(self._training_view, np.arange(len(vectors)))

    def predict(self, graph: Graph, nodes: np.ndarray) -> Outputs:
        """Predict for distinct nodes of a graph that was built with the training encoders."""
        return self.predict_on(self.view(graph), nodes)

    def predict_on(self, view: View, nodes: np.ndarray) -> Outputs:
        transforms = self.estimator.transforms()
        per_view = [transform for transform in transforms.values() if transform.per_view]
        radii = [transform.radius for transform in per_view if transform.radius is not None]
        # A transform processes its whole view, so the view is first cut to the receptive field.
        hops = self.estimator.receptive_hops
        if per_view and len(radii) == len(per_view) and hops is not None:
            view, nodes = k_hop_subgraph(view, nodes, hops + sum(radii))
        return self._transform_and_predict(view, nodes)

    def _transform_and_predict(self, view: View, nodes: np.ndarray) -> Outputs:
        transforms = self.estimator.transforms()
        transformed = {
            transforms[name].key: arrays for name, arrays in self.model.transforms.items()
        }
        view = with_transforms(self.estimator, replace(view, transformed=transformed))
        return self.estimator.predict(view, nodes)

    def view(self, graph: Graph) -> View:
        """Return the view of a new graph, with its nodes matched to the training graph's."""
        old_graph = self.graph
        training_index = []
        for name, nodes in graph.node_types.items():
            indices = index_of(nodes.ids, old_graph.node_types[name].ids)
            training_index.append(np.where(indices < 0, -1, indices + old_graph.span(name).start))
        indices = np.concatenate(training_index)
        matching = NodeMatching(all_edges(graph), graph.types, indices, len(old_graph.types))
        # The node types without features, whose inputs are one-hot ids.
        by_id = [t for t, nodes in old_graph.node_types.items() if nodes.encoding.stand_in == "ids"]
        if (by_id or self.estimator.is_transductive) and (matching.training_index < 0).all():
            raise GraphmillError(
                "The model has an embedding for each training node, and scores a new one through "
                "its neighbours. But none of these ids is in its training graph. Add edges to "
                "nodes that are, or train a model on features alone."
            )
        node_types = dict(graph.node_types)
        for name in by_id:
            rows, columns = graph.span(name), old_graph.span(name)
            features = matching.imputation[rows.start : rows.stop, columns.start : columns.stop]
            node_types[name] = replace(node_types[name], features=features)
        return replace(whole_view(replace(graph, node_types=node_types)), matching=matching)
