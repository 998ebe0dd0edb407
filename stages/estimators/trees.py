"""Boosted trees on a node's features, its neighbours' features and labels, and the graph structure.

In a forecast they read windowed aggregates of earlier rows. For links they rerank candidates.
"""

from collections.abc import Sequence

import numpy as np
from pydantic import ConfigDict, Field, NonNegativeInt, PositiveFloat, PositiveInt
from torch import nn

from ..graph.view import View
from ..settings.model import EstimatorSettings
from ..settings.times import Duration
from ..storage.artifact import Metadata, add_prefix, select_group
from ..tasks.base import BaseTask, Outputs
from .base import BaseEstimator, State
from .boosting import Forest, fit_forest
from .cost import WIDE, Allotment, Profile, override
from .features.base import FeatureTable
from .features.history import MAX_COLUMNS, HistoryTable
from .features.links import LinkTable
from .features.nodes import NeighbourhoodTable

TABLES: tuple[type[FeatureTable], ...] = (NeighbourhoodTable, HistoryTable, LinkTable)
# For cost estimates: the rounds before early stopping, and the smallest sample to train on.
TYPICAL_ROUNDS = 150
MIN_EXAMPLES = 10_000


class Settings(EstimatorSettings):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    graph: bool = Field(default=True, description="`false` uses only a row's own columns.")
    labels: bool = Field(
        default=True,
        description="Use nearby training labels as features, out of fold. In a forecast, use the "
        "labels and outcomes that are already known.",
    )
    label_hops: int = Field(default=10, ge=2, description="Hops of label propagation.")
    spectral: NonNegativeInt = Field(
        default=32, description="The number of spectral positional features."
    )
    projection: PositiveInt = Field(
        default=64, description="Project the features to this dimension if there are more."
    )
    windows: list[Duration] = Field(
        default=[],
        description="In a forecast, the windows to aggregate over, such as `[7d, 30d]`. By default "
        "they follow from `within`, or from the length of the training period.",
    )
    candidates: PositiveInt = Field(
        default=50,
        description="For links, the approximate number of candidates retrieved per source.",
    )
    rounds: PositiveInt = Field(default=1000, description="The maximum number of boosting rounds.")
    patience: PositiveInt = Field(
        default=30, description="Stop after this many rounds without a lower validation loss."
    )
    learning_rate: PositiveFloat = Field(default=0.05, description="The shrinkage of each tree.")
    leaves: int = Field(default=31, ge=2, description="The maximum number of leaves of a tree.")
    column_share: float = Field(
        default=0.25, gt=0, le=1, description="The fraction of the columns sampled for each tree."
    )
    random_cuts: bool = Field(
        default=False, description="Extra trees: try one random threshold for each column."
    )
    examples: PositiveInt = Field(
        default=300_000, description="The maximum number of training, and of validation, examples."
    )

    tasks = ("node", "edge", "graph", "forecast", "link")
    imports = ("estimators.lightgbm_import",)

    def ignores_edges(self) -> bool:
        return not self.graph


class Estimator(BaseEstimator):
    """The state has the groups of arrays `table` and `forest`."""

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
        self.prepared = self._load([view])

    def predict(self, view: View, nodes: np.ndarray) -> Outputs:
        table, forest = self.prepared or self._load()
        return table.outputs(view, nodes, forest)

    def pair_decoder(self) -> nn.Module | None:
        table, forest = self.prepared or self._load()
        return table.decoder(forest)

    @classmethod
    def allot(cls, settings: Metadata, profile: Profile, seconds: float) -> Allotment:
        """Trees are never skipped. They get fewer examples, and then a higher learning rate."""
        if profile.ranks:
            return super().allot(settings, profile, seconds)
        model = settings["model"]["settings"]
        columns = 20 + min(profile.features, WIDE)
        table = 5e-8 * profile.nonzeros
        if model["graph"] and profile.block_edges:
            columns += min(MAX_COLUMNS, 20 * profile.relations)
            table += 2e-7 * profile.size + 1e-7 * columns * profile.nodes
        elif model["graph"]:
            columns += 60 + 4 * min(profile.features, model["projection"]) + 3 * profile.outputs
            table += 2e-6 * profile.size
        trees = profile.outputs if profile.outputs > 2 else 1
        per_example = 3e-9 * columns * trees * TYPICAL_ROUNDS
        inference = 5e-8 * trees * TYPICAL_ROUNDS * profile.nodes
        affordable = int(max(seconds - table - inference, seconds / 3) / per_example)
        changes = {"examples": min(max(MIN_EXAMPLES, affordable), model["examples"])}
        examples = min(changes["examples"], profile.examples)
        boosting = per_example * examples + 0.1 * trees + inference
        speedup = min(3.0, boosting / max(seconds, 1.0))
        if speedup > 1:
            changes["learning_rate"] = round(speedup * model["learning_rate"], 3)
            changes["rounds"] = round(TYPICAL_ROUNDS / speedup)
        return Allotment(override(settings, model=changes), table + boosting / max(1, speedup))

    def _boost(self, task: BaseTask, evaluation: View | None, rounds: np.ndarray | None) -> None:
        kind = next(kind for kind in TABLES if kind.supports(task))
        state = kind.fit(task, self.settings)
        table = kind.load(self.settings, state, [evaluation] if evaluation else [])
        examples = list(table.examples(task, evaluation, self.context.seed))
        forest = fit_forest(self.settings, task.target, examples, self.context, rounds)
        self.state = State(state.arrays | add_prefix("forest", forest), state.metadata)
        self.prepared = table, Forest(forest)

    def _load(self, cached_views: Sequence[View] = ()) -> tuple[FeatureTable, Forest]:
        kind = next(kind for kind in TABLES if kind.can_load(self.state))
        table = kind.load(self.settings, self.state, cached_views)
        return table, Forest(select_group("forest", self.state.arrays))
