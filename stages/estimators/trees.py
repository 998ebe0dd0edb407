"""Boosted trees on a node's features, its neighbours' features and labels, and the graph structure.

In a forecast they read windowed aggregates of earlier rows. For links they rerank candidates.
"""

from collections.abc import Sequence
from typing import cast

import numpy as np
from torch import nn

from ..graph.view import View
from ..settings.method import Method, Options
from ..storage.artifact import add_prefix, select_group
from ..tasks.base import BaseTask, LabelledTask, Outputs
from .base import BaseEstimator, State
from .boosting import Forest, TreeSettings, fit_forest
from .cost import WIDE, Allotment, Profile, override
from .features.base import FeatureTable
from .features.history import MAX_COLUMNS, HistoryTable, fit_history_table
from .features.links import LinkTable, fit_node_contents
from .features.nodes import NeighbourhoodTable, fit_neighbourhood_table

# For cost estimates: the rounds before early stopping, and the smallest sample to train on.
TYPICAL_ROUNDS = 150
MIN_EXAMPLES = 10_000


class Settings(TreeSettings):
    tasks = ("node", "edge", "graph", "forecast", "link")
    imports = ("estimators.lightgbm_import",)

    def ignores_edges(self) -> bool:
        return not self.graph


class Estimator(BaseEstimator):
    """The state's arrays are prefixed `table/` for the features, and `forest/` for the boosters."""

    settings: Settings

    @property
    def is_transductive(self) -> bool:
        return bool(self.state.arrays.keys() & {"table/labels", "table/spectrum", "pair_labels"})

    @property
    def reads_edge_features(self) -> bool:
        return self.state.metadata["edge_features"]

    def fit(self, task: BaseTask, evaluation: View) -> None:
        self._boost(task, evaluation, None)

    def refit(self, task: BaseTask, epochs: int) -> None:
        self._boost(task, None, self.state.arrays["forest/rounds"])

    def prepare(self, view: View) -> None:
        self.cache = self._load([view])

    def predict(self, view: View, nodes: np.ndarray) -> Outputs:
        table, forest = self.cache or self._load()
        return table.outputs(view, nodes, forest)

    def pair_decoder(self) -> nn.Module | None:
        table, forest = self.cache or self._load()
        return table.decoder(forest)

    @classmethod
    def allot(cls, method: Method, profile: Profile, seconds: float) -> Allotment:
        """Trees are never skipped. They get fewer examples, and then a higher learning rate."""
        if profile.ranks:
            return super().allot(method, profile, seconds)
        model = Settings(**method.model.settings)
        columns = 20 + min(profile.features, WIDE)
        table = 5e-8 * profile.nonzeros
        if model.graph and profile.block_edges:
            columns += min(MAX_COLUMNS, 20 * profile.relations)
            table += 2e-7 * profile.size + 1e-7 * columns * profile.nodes
        elif model.graph:
            columns += 60 + 4 * min(profile.features, model.projection) + 3 * profile.outputs
            table += 2e-6 * profile.size
        trees = profile.outputs if profile.outputs > 2 else 1
        per_example = 3e-9 * columns * trees * TYPICAL_ROUNDS
        inference = 5e-8 * trees * TYPICAL_ROUNDS * profile.nodes
        affordable = int(max(seconds - table - inference, seconds / 3) / per_example)
        changes: Options = {"examples": min(max(MIN_EXAMPLES, affordable), model.examples)}
        examples = min(changes["examples"], profile.examples)
        boosting = per_example * examples + 0.1 * trees + inference
        speedup = min(3.0, boosting / max(seconds, 1.0))
        if speedup > 1:
            changes["learning_rate"] = round(speedup * model.learning_rate, 3)
            changes["rounds"] = round(TYPICAL_ROUNDS / speedup)
        return Allotment(override(method, model=changes), table + boosting / max(1, speedup))

    def _boost(self, task: BaseTask, evaluation: View | None, rounds: np.ndarray | None) -> None:
        state = self._fit_table(task)
        table = self._table(state, [evaluation] if evaluation else [])
        examples = list(table.examples(task, evaluation, self.context.seed))
        forest = fit_forest(self.settings, task.target, examples, self.context, rounds)
        self.state = State(state.arrays | add_prefix("forest", forest), state.metadata)
        self.cache = table, Forest(forest)

    def _fit_table(self, task: BaseTask) -> State:
        view = task.input.view
        if view.database:
            unit, arrays = "nodes", fit_history_table(view, task.seed_nodes, self.settings)
        elif task.makes_lists:
            unit, arrays = "links", fit_node_contents(view, self.settings.projection)
        else:
            return fit_neighbourhood_table(cast(LabelledTask, task), self.settings)
        return State(add_prefix("table", arrays), {"examples": unit, "edge_features": False})

    def _table(self, state: State, cached_views: Sequence[View]) -> FeatureTable:
        """Build the kind of table that the state was fitted for."""
        arrays = select_group("table", state.arrays)
        if "frequent" in arrays:
            return NeighbourhoodTable(self.settings, state, cached_views)
        return (HistoryTable if "windows" in arrays else LinkTable)(self.settings, arrays)

    def _load(self, cached_views: Sequence[View] = ()) -> tuple[FeatureTable, Forest]:
        forest = Forest(select_group("forest", self.state.arrays))
        return self._table(self.state, cached_views), forest
