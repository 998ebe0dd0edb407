"""Explaining one prediction by occlusion: each column and each neighbour is removed in turn."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ...graph.flatten import node_identifiers
from ...graph.record import Adjacency
from ...graph.relations import undirected
from ...graph.view import View
from ..restored import RestoredModel
from .ablation import (
    FeatureGroup,
    ablate,
    feature_groups,
    impute_by_mean,
    node_columns,
    shortlist,
    with_values,
)


class Attribution(NamedTuple):
    """An input's `effect` is the prediction minus the prediction without that input."""

    kind: str
    name: str
    effect: float


class Explanation:
    """The explanation of a saved model's prediction for one node, or one example of a forecast.

    `quantity` names the output column that is explained: the probability of the most likely class,
    or else the predicted number. `value` is that column's value.
    """

    def __init__(self, restored: RestoredModel, view: View, node: int) -> None:
        self._restored = restored
        self._view = view
        self._node = node
        edges = undirected(view.edges)
        self._neighbours = edges.indices[edges.indptr[node] : edges.indptr[node + 1]]
        columns = self._predict(view)
        probabilities = [name for name in columns if name.startswith("probability_")]
        self.quantity = max(probabilities, key=columns.__getitem__, default="prediction")
        self.value = float(columns[self.quantity])

    def causes(self) -> list[Attribution]:
        """Return the inputs by decreasing absolute effect."""
        causes = self._tables() if self._view.database else [*self._columns(), *self._edges()]
        return sorted(causes, key=lambda cause: -abs(cause.effect))

    def _predict(self, view: View) -> dict:
        output = self._restored.predict_on(view, np.array([self._node])).vectors
        columns = self._restored.target.columns(output)
        return {name: np.asarray(column)[0] for name, column in columns.items()}

    def _effect(self, view: View) -> float:
        return self.value - float(self._predict(view)[self.quantity])

    def _tables(self) -> Iterator[Attribution]:
        """In a forecast, hide the rows of each table, and replace each column by its mean."""

        def effect(groups: list[FeatureGroup]) -> float:
            return self._effect(ablate(self._view, groups, np.array([self._node]), impute_by_mean))

        tables, columns = feature_groups(self._view)
        for table in tables:
            yield Attribution("table", table.name, effect([table]))
        for column in shortlist(columns, lambda groups: abs(effect(groups))):
            yield Attribution(
                "own column" if column.own else "column", column.name, effect([column])
            )

    def _columns(self) -> Iterator[Attribution]:
        """Replace each column by the node type's mean, in the node and then in its neighbours."""
        view = self._view
        types = view.node_types()
        means = np.array([view.features[types == t].mean(axis=0) for t in np.unique(types)])
        columns = node_columns(self._restored.graph)

        def effect(names: list[str], rows: np.ndarray) -> float:
            indices = np.concatenate([columns[name] for name in names])
            features = with_values(view.features, rows, indices, means[:, indices][types[rows]])
            return self._effect(replace(view, features=features))

        def magnitude(names: list[str], rows: np.ndarray) -> float:
            return abs(effect(names, rows))

        row_sets = {"own column": np.array([self._node]), "neighbours' column": self._neighbours}
        for kind, rows in row_sets.items():
            names = list(columns) if len(rows) else []
            for name in shortlist(names, partial(magnitude, rows=rows)):
                yield Attribution(kind, name, effect([name], rows))

    def _edges(self) -> Iterator[Attribution]:
        """Remove the edges between the node and each of its neighbours."""
        view = self._view
        names = node_identifiers(self._restored.graph)

        def disconnect(edges: Adjacency, neighbours: list[int]) -> Adjacency:
            pairs = edges.pairs()
            incident = (pairs == self._node).any(axis=1) & np.isin(pairs, neighbours).any(axis=1)
            return edges.keep(~incident)

        def effect(neighbours: list[int]) -> float:
            relations = [disconnect(edges, neighbours) for edges in view.relations]
            edges = disconnect(view.edges, neighbours)
            return self._effect(replace(view, edges=edges, relations=relations))

        for neighbour in shortlist(self._neighbours.tolist(), lambda group: abs(effect(group))):
            (row,) = names.slice(neighbour, 1).to_pylist()
            name = f"{row['type']}: {row['id']}" if "type" in row else row["id"]
            yield Attribution("neighbour", name, effect([neighbour]))
