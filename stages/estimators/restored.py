"""Running a saved model's preprocessing and estimator on a graph that is already encoded."""

from dataclasses import replace
from functools import cached_property
from itertools import accumulate

import numpy as np
import torch

from ..errors import GraphmillError
from ..graph.database import Database
from ..graph.flatten import all_edges
from ..graph.matching import NodeMatching
from ..graph.record import Adjacency, Graph
from ..graph.view import View, whole_view
from ..io.ids import build_index, index_of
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
        graph: The stored graph: the training graph with its fitted encoders, and any updates.
        training_sizes: How many of each type's first nodes are those of the training graph.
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
        self._index_nodes()
        self.stored_view = whole_view(self.graph)
        if metadata.training_sizes:
            self.stored_view = replace(self.stored_view, matching=self._stored_matching)
        self.estimator.prepare(self.stored_view)
        self._transforms = self.estimator.transforms()
        self.missing_graph = "" if metadata.has_training_rows else MISSING_GRAPH
        self.refusal = metadata.refusal
        relations = self.graph.relations.values()
        is_precomputed = any(r.edges.n_features and not r.encoding.columns for r in relations)
        has_encoders = any(r.encoding.columns for r in relations) and not is_precomputed
        self.reads_edge_features = self.estimator.reads_edge_features
        if not (self.refusal or has_encoders) and self.reads_edge_features:
            self.refusal = "it reads features of the edges that did not come from a table's columns"

    def require_training_graph(self) -> None:
        if self.missing_graph:
            raise GraphmillError(f"{self.missing_graph} Run its study again.")

    @cached_property
    def stored_outputs(self) -> Outputs:
        """The outputs for all nodes of the stored graph, in a model of pairs or of lists."""
        index = self.model.index
        assert index
        vectors = torch.from_numpy(index.vectors)
        if index.factors:
            return Outputs(vectors, scorer=ProductScorer(index.factors))
        if index.vectors.size:
            return Outputs(vectors, self.estimator.pair_decoder(), edges=all_edges(self.graph))
        return self.predict_on(self.stored_view, np.arange(len(vectors)))

    def predict(self, graph: Graph, nodes: np.ndarray) -> Outputs:
        """Predict for distinct nodes of a graph that was built with the training encoders."""
        return self.predict_on(self.view(graph), nodes)

    def predict_on(self, view: View, nodes: np.ndarray) -> Outputs:
        if transforms := self._transforms:
            carried = {transforms[name].key: x for name, x in self.model.transforms.items()}
            view = with_transforms(self.estimator, replace(view, transformed=carried))
        return self.estimator.predict(view, nodes)

    def stored_index(self, graph: Graph) -> np.ndarray:
        """Return the index of the stored node with each node's type and id, or −1."""
        stored_index = []
        for name, nodes in graph.node_types.items():
            indices = index_of(nodes.ids, self.graph.node_types[name].ids)
            stored_index.append(np.where(indices < 0, -1, indices + self.graph.span(name).start))
        return np.concatenate(stored_index)

    def view(self, graph: Graph) -> View:
        """Return the view of a whole new graph, with its nodes matched to the stored ones by id."""
        view = self.matched_view(graph, self.stored_index(graph))
        if (self._id_types or self.estimator.is_transductive) and (view.training_index < 0).all():
            raise GraphmillError(
                "The model has an embedding for each training node, and scores a new one through "
                "its neighbours. But none of these ids is in its training graph. Add edges to "
                "nodes that are, or train a model on features alone."
            )
        return view

    def matched_view(
        self,
        graph: Graph,
        stored_index: np.ndarray,
        halo_index: np.ndarray | None = None,
        edges: Adjacency | None = None,
    ) -> View:
        """Return the view of a graph, given (n,) each node's index in the stored graph, or −1.

        For a subgraph, `halo_index` is the same for its halo only. `edges` are its `all_edges`.
        """
        outer = self._stored_matching
        training_index = stored_index.copy()
        training_index[stored_index >= 0] = outer.training_index[stored_index[stored_index >= 0]]
        matching = NodeMatching(
            edges or all_edges(graph),
            graph.types,
            training_index,
            outer.n_trained,
            None if halo_index is None else outer,
            halo_index,
        )
        return replace(whole_view(self.with_id_features(graph, matching)), matching=matching)

    def with_id_features(self, graph: Graph, matching: NodeMatching | None) -> Graph:
        """Give the types without features the one-hot ids of training nodes, imputed if new."""
        if not (self._id_types and matching):
            return graph
        node_types = dict(graph.node_types)
        starts = dict(zip(node_types, accumulate([0, *self.training_sizes.values()]), strict=False))
        for name in self._id_types:
            features = matching.imputation
            if len(node_types) > 1:
                rows, start = graph.span(name), starts[name]
                features = features[
                    rows.start : rows.stop, start : start + self.training_sizes[name]
                ]
            node_types[name] = replace(node_types[name], features=features)
        return replace(graph, node_types=node_types)

    def _index_nodes(self) -> None:
        types = self.graph.node_types
        sizes = {name: len(nodes) for name, nodes in types.items()}
        self.training_sizes = {
            name: self.metadata.training_sizes.get(name, n) for name, n in sizes.items()
        }
        self._id_types = [name for name in types if types[name].encoding.stand_in == "ids"]
        if isinstance(self.graph, Database):
            return
        is_trained = np.concatenate(
            [np.arange(n) < self.training_sizes[t] for t, n in sizes.items()]
        )
        training_index = np.where(is_trained, is_trained.cumsum() - 1, -1)
        edges = all_edges(self.graph)
        self._stored_matching = NodeMatching(
            edges, self.graph.types, training_index, int(is_trained.sum())
        )
        for nodes in types.values():
            build_index(nodes.ids)
