"""The explanations of the predictions for a stored node, pair of nodes or graph."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np
from torch import Tensor

from ..estimators.explanation import Attribution, Explanation
from ..estimators.inspection import node_columns, shortlist_in_batches, table_columns
from ..graph.flatten import identifiers_of
from ..graph.record import Relation
from ..tasks.base import Outputs
from ..tasks.graph import graph_outputs
from ..tasks.pairs import pair_outputs
from .local import LocalModel
from .occlusion import Occlusion, Subgraph

Input = TypeVar("Input")

# To follow a neighbour's column through that neighbour's states, those are computed again. Beyond
# this many of their edges, the neighbours with the most keep their cached states.
MAX_NEIGHBOUR_EDGES = 500


class StaticExplanation(Explanation):
    """Explains a prediction that is decoded from the outputs of some stored `nodes`."""

    def __init__(
        self, model: LocalModel, nodes: np.ndarray, degree: np.ndarray, subgraph: Subgraph
    ) -> None:
        self._model = model
        self._nodes = nodes
        self._subgraph = subgraph
        self._columns = node_columns(model.restored.graph)
        output = self._decode(subgraph.outputs([Occlusion()]), [Occlusion()])
        is_new = bool(model.is_added[nodes].any())
        super().__init__(model.restored.objective, output, degree, is_new)

    @abstractmethod
    def _decode(self, outputs: Outputs, occlusions: list[Occlusion]) -> Tensor:
        """Map the nodes' outputs in each variant to one row for that variant."""

    def _measure(
        self,
        subgraph: Subgraph,
        inputs: list[Input],
        occlusion_of: Callable[[list[Input]], Occlusion],
    ) -> Iterator[tuple[Input, float]]:
        """Yield the most important inputs with their effects."""

        def effects(groups: Sequence[list[Input]]) -> np.ndarray:
            occlusions = [Occlusion(), *map(occlusion_of, groups)]
            values = self._values(self._decode(subgraph.outputs(occlusions), occlusions))
            differences = values[0] - values[1:]
            # Equal rows of one batch may differ by rounding.
            return differences * (abs(differences) > 1e-6 * abs(values[0]))

        if chosen := shortlist_in_batches(inputs, lambda groups: abs(effects(groups)).tolist()):
            yield from zip(chosen, effects([[one] for one in chosen]).tolist(), strict=True)

    def _by_column(self, kind: str, subgraph: Subgraph, nodes: np.ndarray) -> list[Attribution]:
        """Replace each column by its type's mean in some stored nodes."""
        rows, columns = subgraph.positions(nodes), self._columns
        # A column of another node type is zero in these rows and in their means.
        means = self._model.feature_means[np.unique(subgraph.view.node_types()[rows])]
        is_used = np.asarray(abs(subgraph.view.features[rows]).sum(axis=0)) + abs(means).sum(0) > 0

        def occlusion_of(names: list[str]) -> Occlusion:
            return Occlusion(rows, np.concatenate([columns[name] for name in names]))

        names = [name for name, span in columns.items() if is_used[span].any()]
        return [Attribution(kind, *pair) for pair in self._measure(subgraph, names, occlusion_of)]

    def _by_neighbour(self, kind: str, node: int) -> list[Attribution]:
        """Remove the edges between a stored node and each of its neighbours."""
        subgraph = self._subgraph

        def occlusion_of(neighbours: list[int]) -> Occlusion:
            pairs = np.column_stack([np.full(len(neighbours), node), neighbours])
            return Occlusion(cut=subgraph.positions(pairs))

        neighbours = np.unique(self._model.subgraphs.neighbours(np.array([node]))).tolist()
        measured = self._measure(subgraph, neighbours, occlusion_of)
        return [Attribution(kind, self._name(neighbour), effect) for neighbour, effect in measured]

    def _name(self, node: int) -> str:
        columns = identifiers_of(self._model.restored.graph, np.array([node]))
        return ": ".join(columns[key][0].as_py() for key in ("type", "id") if key in columns)


def _subgraph_for(model: LocalModel, nodes: np.ndarray, computed: np.ndarray) -> Subgraph:
    """Return the subgraph of the `computed` stored nodes, which include the distinct `nodes`."""
    view, stored_index = model.view_around(computed)
    return Subgraph(model, view, stored_index, stored_index.searchsorted(nodes))


class NodeExplanation(StaticExplanation):
    """Attributes a node's prediction to its columns, its neighbours' columns and its neighbours."""

    def __init__(self, model: LocalModel, node: int) -> None:
        nodes = np.array([node])
        super().__init__(model, nodes, model.degrees[nodes], _subgraph_for(model, nodes, nodes))

    def _decode(self, outputs: Outputs, occlusions: list[Occlusion]) -> Tensor:
        return outputs.vectors

    def attributions(self) -> list[Attribution]:
        model, nodes = self._model, self._nodes
        attributions = self._by_column("own column", self._subgraph, nodes)
        if len(neighbours := np.unique(model.subgraphs.neighbours(nodes))) and self._columns:
            neighbours = neighbours[model.degrees[neighbours].argsort(kind="stable")]
            is_computed = model.degrees[neighbours].cumsum() <= MAX_NEIGHBOUR_EDGES
            subgraph = _subgraph_for(model, nodes, np.r_[nodes, neighbours[is_computed]])
            attributions += self._by_column("neighbours' column", subgraph, neighbours)
        return attributions + self._by_neighbour("neighbour", int(nodes[0]))


class PairExplanation(StaticExplanation):
    """Attributes a pair's prediction to its columns, and to its ends' columns and neighbours."""

    def __init__(
        self,
        model: LocalModel,
        pair: np.ndarray,
        relation: Relation,
        features: np.ndarray | None,
        feature_means: np.ndarray | None,
    ) -> None:
        self._pair = pair
        self._relation = relation
        self._features = features
        self._feature_means = feature_means
        nodes = np.unique(pair)
        degree = model.degrees[nodes].min(keepdims=True)
        super().__init__(model, nodes, degree, _subgraph_for(model, nodes, nodes))

    def _decode(self, outputs: Outputs, occlusions: list[Occlusion]) -> Tensor:
        offsets = len(self._nodes) * np.arange(len(occlusions))
        features = None
        if self._features is not None and self._feature_means is not None:
            features = np.tile(self._features, (len(occlusions), 1))
            for row, occlusion in zip(features, occlusions, strict=True):
                row[occlusion.pair_features] = self._feature_means[occlusion.pair_features]
        pairs = offsets[:, None] + self._nodes.searchsorted(self._pair)
        return pair_outputs(outputs, pairs, features, self._relation.symmetric)

    def attributions(self) -> list[Attribution]:
        attributions = []
        if self._features is not None:
            columns = table_columns(self._relation.encoding, len(self._features))

            def occlusion_of(names: list[str]) -> Occlusion:
                return Occlusion(pair_features=np.concatenate([columns[name] for name in names]))

            measured = self._measure(self._subgraph, list(columns), occlusion_of)
            attributions += [Attribution("own column", *pair) for pair in measured]
        for end, node in zip(("source", "target"), self._pair.tolist(), strict=True):
            attributions += self._by_column(f"{end}'s column", self._subgraph, np.array([node]))
            attributions += self._by_neighbour(f"{end}'s neighbour", node)
        return attributions


class GraphExplanation(StaticExplanation):
    """Attributes a graph's prediction to its nodes, and to each column in all of them."""

    def __init__(self, model: LocalModel, graph: int) -> None:
        nodes = model.subgraphs.nodes_of_graphs(np.array([graph]))
        view = model.restored.matched_view(model.subgraphs.induced(nodes), nodes)
        subgraph = Subgraph(model, view, nodes, np.arange(len(nodes)))
        super().__init__(model, nodes, np.array([len(nodes)]), subgraph)

    def _decode(self, outputs: Outputs, occlusions: list[Occlusion]) -> Tensor:
        is_kept = np.ones((len(occlusions), len(self._nodes)), bool)
        for row, occlusion in zip(is_kept, occlusions, strict=True):
            row[occlusion.dropped] = False
        kept = outputs._replace(vectors=outputs.vectors[np.flatnonzero(is_kept)])
        return graph_outputs(kept, is_kept.nonzero()[0])

    def attributions(self) -> list[Attribution]:
        pairs = self._subgraph.view.edges.pairs()

        def occlusion_of(nodes: list[int]) -> Occlusion:
            return Occlusion(cut=pairs[np.isin(pairs, nodes).any(axis=1)], dropped=np.array(nodes))

        # A readout needs at least one node.
        nodes = list(range(len(self._nodes))) if len(self._nodes) > 1 else []
        measured = self._measure(self._subgraph, nodes, occlusion_of)
        by_node = [
            Attribution("node", self._name(self._nodes[n]), effect) for n, effect in measured
        ]
        return self._by_column("column", self._subgraph, self._nodes) + by_node
