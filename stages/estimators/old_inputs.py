"""The features from before `refit` extended the encoders, for a model that was not refitted."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from ..data.cells import added_features
from ..encoders.registry import Encoder
from ..graph.overlay import Patch
from ..graph.record import Adjacency, FeatureMatrix, Graph, Nodes
from ..graph.view import View
from ..settings.strict import Record


class OldInputs(Record):
    """Each table's old `encoders`, its present `widths`, and the features that were `added`.

    `edge_widths` and `added_to_edges` are the same for each relation that passes messages.
    `relation` is the one whose rows are the examples, if any.
    """

    encoders: dict[str, dict[str, Encoder]]
    widths: dict[str, int]
    added: dict[str, list[int]]
    edge_widths: dict[str, int] = {}
    added_to_edges: dict[str, list[int]] = {}
    relation: str | None = None

    @classmethod
    def between(cls, old: Graph, new: Graph, relation: str | None) -> Self:
        encoders = {name: nodes.encoding.columns for name, nodes in old.tables.items()}
        types = new.tables.items()
        relations = new.message_relations.items()
        return cls(
            encoders=encoders,
            widths={name: nodes.features.shape[1] for name, nodes in types},
            added={name: added_features(encoders[name], nodes.encoding) for name, nodes in types},
            edge_widths={name: r.edges.n_features for name, r in relations},
            added_to_edges={
                name: added_features(old.relations[name].encoding.columns, r.encoding)
                for name, r in relations
            },
            relation=relation,
        )

    def restore(self, view: View) -> View:
        """Return the view as the old encoders would have encoded it."""
        if database := view.database:
            key = "old inputs", *((name, *added) for name, added in self.added.items())
            if key not in database.cache:
                tables = {name: self._table(name, t) for name, t in database.node_types.items()}
                database.cache[key] = replace(database, node_types=tables)
            if overlay := view.overlay:
                patches = overlay.patches.items()
                old = {name: Patch(rows, self._table(name, t)) for name, (rows, t) in patches}
                overlay = replace(overlay, patches=old)
            return replace(view, database=database.cache[key], overlay=overlay)
        if any(self.added_to_edges.values()):
            relations = zip(view.relations, self.added_to_edges.values(), strict=False)
            view = replace(
                view,
                edges=_drop_edge_columns(view.edges, _flat(self.added_to_edges, self.edge_widths)),
                relations=[_drop_edge_columns(*relation) for relation in relations],
                halo=view.halo.for_inputs("old"),
            )
        return replace(view, features=_drop_columns(view.features, _flat(self.added, self.widths)))

    def restore_pairs(self, features: Any) -> Any:
        """Return the (k, f) features of pairs as the old encoders would have encoded them."""
        return _drop_columns(features, self.added_to_edges[self.relation] if self.relation else [])

    def _table(self, name: str, nodes: Nodes) -> Nodes:
        return replace(
            nodes,
            features=_drop_columns(nodes.features, self.added[name]),
            encoding=replace(nodes.encoding, columns=self.encoders[name]),
            outcomes=[column for column in nodes.outcomes if column in self.encoders[name]],
        )


def _flat(added: dict[str, list[int]], widths: dict[str, int]) -> list[int]:
    """Return the indices in a static view, which has the features of its tables side by side."""
    starts = dict(zip(widths, np.cumsum([0, *widths.values()]), strict=False))
    return [starts[name] + index for name in starts for index in added[name]]


def _drop_edge_columns(edges: Adjacency, columns: list[int]) -> Adjacency:
    if edges.features is None:
        return edges
    features = _drop_columns(edges.features, columns)
    return replace(edges, features=features if features.shape[1] else None)


def _drop_columns(features: FeatureMatrix, columns: list[int]) -> FeatureMatrix:
    if not columns:
        return features
    subset = features[:, np.delete(np.arange(features.shape[1]), columns)]
    return np.ascontiguousarray(subset) if isinstance(subset, np.ndarray) else subset
