"""The features from before `refit` extended the encoders, for a model that was not refitted."""

from dataclasses import replace
from typing import Self

import numpy as np

from ..data.cells import added_features
from ..encoders.registry import Encoder
from ..graph.overlay import Patch
from ..graph.record import FeatureMatrix, Graph, Nodes
from ..graph.view import View
from ..settings.strict import Record


class OldInputs(Record):
    """Each node type's old `encoders`, its present `widths`, and the features that were `added`."""

    encoders: dict[str, dict[str, Encoder]]
    widths: dict[str, int]
    added: dict[str, list[int]]

    @classmethod
    def between(cls, old: Graph, new: Graph) -> Self:
        encoders = {name: nodes.encoding.columns for name, nodes in old.node_types.items()}
        types = new.node_types.items()
        return cls(
            encoders=encoders,
            widths={name: nodes.features.shape[1] for name, nodes in types},
            added={name: added_features(encoders[name], nodes.encoding) for name, nodes in types},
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
        # A static view has the features of its node types side by side.
        starts = dict(zip(self.widths, np.cumsum([0, *self.widths.values()]), strict=False))
        added = [starts[name] + index for name in starts for index in self.added[name]]
        return replace(view, features=_drop_columns(view.features, added))

    def _table(self, name: str, nodes: Nodes) -> Nodes:
        return replace(
            nodes,
            features=_drop_columns(nodes.features, self.added[name]),
            encoding=replace(nodes.encoding, columns=self.encoders[name]),
            outcomes=[column for column in nodes.outcomes if column in self.encoders[name]],
        )


def _drop_columns(features: FeatureMatrix, columns: list[int]) -> FeatureMatrix:
    if not columns:
        return features
    subset = features[:, np.delete(np.arange(features.shape[1]), columns)]
    return np.ascontiguousarray(subset) if isinstance(subset, np.ndarray) else subset
