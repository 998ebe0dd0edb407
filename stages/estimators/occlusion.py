"""What moved the prediction for one node: each column and each neighbour is taken away in turn."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..graph.flatten import identities
from ..graph.record import Adjacency
from ..graph.relations import undirected
from ..graph.view import View
from .altered_databases import Suspect, averaged, suspects, without
from .columns import node_columns, positions, replaced, shortlist
from .pipeline import Pipeline


class Cause(NamedTuple):
    """`effect` is the prediction less what it would be without the cause."""

    kind: str
    name: str
    effect: float


class Explanation:
    """For a node of a saved model's training graph, or an example of its database.

    `quantity` is the column of the predictions that is explained: the probability of the likeliest
    class, or else the predicted number. `value` is what it holds.
    """

    def __init__(self, pipeline: Pipeline, view: View, node: int) -> None:
        self._pipeline = pipeline
        self._view = view
        self._node = node
        edges = undirected(view.edges)
        self._neighbours = edges.indices[edges.indptr[node] : edges.indptr[node + 1]]
        columns = self._predicted(view)
        chances = {key: value for key, value in columns.items() if key.startswith("probability_")}
        self.quantity = max(chances, key=chances.__getitem__, default="prediction")
        self.value = float(columns[self.quantity])

    def causes(self) -> list[Cause]:
        """The largest effect first."""
        found = self._tables() if self._view.database else [*self._columns(), *self._edges()]
        return sorted(found, key=lambda cause: -abs(cause.effect))

    def _predicted(self, view: View) -> dict:
        output = self._pipeline.predict_on(view, np.array([self._node])).vectors
        columns = self._pipeline.target.columns(output)
        return {name: np.asarray(column)[0] for name, column in columns.items()}

    def _effect(self, view: View) -> float:
        return self.value - float(self._predicted(view)[self.quantity])

    def _tables(self) -> Iterator[Cause]:
        """In a forecast, a table is taken away by hiding its rows, and a column by its mean."""
        assert self._view.database

        def effect(chosen: list[Suspect]) -> float:
            return self._effect(without(self._view, chosen, np.array([self._node]), averaged))

        tables, columns = suspects(self._view.database)
        for table in tables:
            yield Cause("table", table.name, effect([table]))
        for column in shortlist(columns, lambda chosen: abs(effect(chosen))):
            yield Cause("own column" if column.own else "column", column.name, effect([column]))

    def _columns(self) -> Iterator[Cause]:
        """A column is taken away by giving it the mean of its node's type."""
        view = self._view
        types = view.node_types()
        means = np.array([view.features[types == t].mean(axis=0) for t in np.unique(types)])
        columns = node_columns(self._pipeline.graph)

        def effect(names: list[str], rows: np.ndarray) -> float:
            chosen = positions(columns, names)
            features = replaced(view.features, rows, chosen, means[:, chosen][types[rows]])
            return self._effect(replace(view, features=features))

        own = np.array([self._node])
        for kind, rows in (("own column", own), ("neighbours' column", self._neighbours)):
            suspects = list(columns) if len(rows) else []
            for name in shortlist(suspects, lambda names, rows=rows: abs(effect(names, rows))):  # type: ignore[misc]
                yield Cause(kind, name, effect([name], rows))

    def _edges(self) -> Iterator[Cause]:
        """A neighbour is taken away by removing the edges between it and the node."""
        view = self._view
        names = identities(self._pipeline.graph)

        def cut(edges: Adjacency, others: list[int]) -> Adjacency:
            pairs = edges.pairs()
            joining = (pairs == self._node).any(axis=1) & np.isin(pairs, others).any(axis=1)
            return edges.keep(~joining)

        def effect(others: list[int]) -> float:
            relations = [cut(edges, others) for edges in view.relations]
            return self._effect(replace(view, edges=cut(view.edges, others), relations=relations))

        for other in shortlist(self._neighbours.tolist(), lambda others: abs(effect(others))):
            (row,) = names.slice(other, 1).to_pylist()
            name = f"{row['type']}: {row['id']}" if "type" in row else row["id"]
            yield Cause("neighbour", name, effect([other]))
