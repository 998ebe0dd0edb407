"""A saved model's transforms and estimator, applied to a graph that its encoders have made."""

from dataclasses import replace

import numpy as np
import torch

from ..errors import GraphmillError
from ..graph.cropping import cropped
from ..graph.flatten import all_edges
from ..graph.matching import NodeMatching
from ..graph.record import Graph
from ..graph.view import View, whole_view
from ..io.ids import places
from ..ranking.products import Product
from ..settings.registry import load
from ..storage.models import StoredModel
from ..tasks.base import Outputs
from ..tasks.targets.kinds import read_target
from .base import BaseEstimator, Context, State
from .registry import build_estimator


def with_transforms(estimator: BaseEstimator, view: View) -> View:
    """The view, with all computed anew that the estimator needs for each view."""
    computed = {
        transform.key: load("transforms", transform.method).compute(view, **transform.options)
        for transform in estimator.transforms().values()
        if transform.per_view
    }
    return replace(view, transformed={**view.transformed, **computed})


class Pipeline:
    """`graph` is the training graph, which holds the fitted encoders."""

    def __init__(self, model: StoredModel, device: torch.device) -> None:
        self.model = model
        self.metadata = metadata = model.metadata
        self.graph = model.graph
        self.target = read_target(metadata.target)
        context = Context(model.provenance["seed"], device)
        state = State(model.weights, metadata.estimator)
        self.estimator = build_estimator(metadata.model, metadata.sampler, context, state)

    def refusal(self) -> str | None:
        """Why it cannot read new tables, if it cannot."""
        ready_made = any(
            relation.edges.feature_count and not relation.encoding.columns
            for relation in self.graph.relations.values()
        )
        columns = any(relation.encoding.columns for relation in self.graph.relations.values())
        if self.metadata.refusal:
            return self.metadata.refusal
        if self.estimator.reads_edge_features and (ready_made or not columns):
            return "it reads features of the edges that did not come from a table's columns"
        return None

    def stored_outputs(self) -> Outputs:
        """Those for all nodes of the training graph, of a model of pairs or of lists."""
        index = self.model.index
        assert index
        vectors = torch.from_numpy(index.vectors)
        if index.factors:
            return Outputs(vectors, scorer=Product(index.factors))
        if index.vectors.size:
            return Outputs(vectors, self.estimator.pair_decoder(), edges=all_edges(self.graph))
        return self._computed(whole_view(self.graph), np.arange(len(vectors)))

    def predict(self, graph: Graph, nodes: np.ndarray) -> Outputs:
        """For distinct nodes of a graph that was built with the training graph's encoders."""
        return self.predict_on(self.view(graph), nodes)

    def predict_on(self, view: View, nodes: np.ndarray) -> Outputs:
        transforms = self.estimator.transforms()
        computed = [transform for transform in transforms.values() if transform.per_view]
        reaches = [transform.reach for transform in computed if transform.reach is not None]
        # A network computes only the receptive field by itself, but a transform takes a whole view.
        hops = self.estimator.receptive_hops
        if computed and len(reaches) == len(computed) and hops is not None:
            view, nodes = cropped(view, nodes, hops + sum(reaches))
        return self._computed(view, nodes)

    def _computed(self, view: View, nodes: np.ndarray) -> Outputs:
        transforms = self.estimator.transforms()
        transformed = {transforms[name].key: arrays for name, arrays in self.model.carried.items()}
        view = with_transforms(self.estimator, replace(view, transformed=transformed))
        return self.estimator.predict(view, nodes)

    def view(self, graph: Graph) -> View:
        trained = self.graph
        training_index = []
        for name, nodes in graph.node_types.items():
            found = places(nodes.ids, trained.node_types[name].ids)
            training_index.append(np.where(found < 0, -1, found + trained.span(name).start))
        matching = NodeMatching(
            all_edges(graph),
            graph.types,
            np.concatenate(training_index),
            len(trained.types),
        )
        by_id = [
            name for name, nodes in trained.node_types.items() if nodes.encoding.stand_in == "ids"
        ]
        if (by_id or self.estimator.knows_nodes) and (matching.training_index < 0).all():
            raise GraphmillError(
                "The model knows nodes by their ids, and scores a new one through its neighbours. "
                "But none of these ids is in its training graph. Add edges to nodes that are, or "
                "train a model on features alone."
            )
        node_types = dict(graph.node_types)
        for name in by_id:
            rows, columns = (
                slice(span.start, span.stop) for span in (graph.span(name), trained.span(name))
            )
            node_types[name] = replace(
                node_types[name], features=matching.imputation[rows, columns]
            )
        return replace(whole_view(replace(graph, node_types=node_types)), matching=matching)
