"""The explanation of one forecast by occlusion, which reads only the forecast's own rows."""

from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np
from scipy import sparse
from torch import Tensor

from ..graph.database import Database
from ..graph.overlay import Overlay
from ..graph.record import FeatureMatrix, Nodes
from ..graph.view import View, database_view
from .explanation import Attribution, Explanation
from .inspection import (
    FeatureGroup,
    feature_groups,
    impute_by_mean,
    shortlist,
    with_values,
)
from .restored import RestoredModel

# A column's mean is taken over at most about this many rows.
MEAN_ROWS = 20_000


class ForecastExplanation(Explanation):
    """Hides the rows of each table in turn, and replaces each column by its mean."""

    def __init__(self, restored: RestoredModel, view: View, node: int) -> None:
        self._database = cast(Database, view.database)
        overlay = cast(Overlay, view.overlay)
        self._overlay = Overlay(overlay.examples[[node]], overlay.patches)
        self._restored = restored
        self._view = database_view(self._database, self._overlay, view.cutoffs)
        # A forecast's predicted value and probabilities do not depend on the degree.
        super().__init__(restored.objective, self._output(self._view), None)

    def attributions(self) -> list[Attribution]:
        tables, columns = feature_groups(self._view)
        attributions = [Attribution("table", t.name, self._effect_of([t])) for t in tables]
        for column in shortlist(columns, lambda groups: abs(self._effect_of(groups))):
            kind = "own column" if column.is_own else "column"
            attributions.append(Attribution(kind, column.name, self._effect_of([column])))
        return attributions

    def _output(self, view: View) -> Tensor:
        return self._restored.predict_on(view, np.zeros(1, int)).vectors

    def _effect_of(self, groups: list[FeatureGroup]) -> float:
        hidden = {group.table for group in groups if group.column is None}
        edits = {
            table: partial(self._impute, [group for group in groups if group.table == table])
            for table in {group.table for group in groups} - hidden
        }
        constants = {(group.table, group.column) for group in groups if not group.is_own}
        overlay = replace(self._overlay, hidden=hidden, edits=edits, constants=constants)
        return self.value - self._values(self._output(replace(self._view, overlay=overlay)))[0]

    def _impute(
        self, groups: list[FeatureGroup], nodes: Nodes, rows: np.ndarray, features: FeatureMatrix
    ) -> FeatureMatrix:
        """Replace columns of one table by their means, in the example's row or in all others."""
        spans = nodes.encoding.spans()
        # A member that was not refitted reads fewer columns.
        for table, column, is_own in (group for group in groups if group.column in spans):
            span = spans[str(column)]
            key = "means", table, column, len(span)
            if key not in self._database.cache:
                sample = nodes.features[:: 1 + len(nodes) // MEAN_ROWS][:, span]
                means = impute_by_mean(sample, np.zeros(1))
                self._database.cache[key] = sparse.csr_array(means).toarray()
            is_example = (rows == self._overlay.examples) & (table == self._database.forecast.table)
            imputed = np.flatnonzero((is_example == is_own) | (column in nodes.outcomes))
            means = self._database.cache[key][np.zeros_like(imputed)]
            features = with_values(features, imputed, span, means)
        return features
