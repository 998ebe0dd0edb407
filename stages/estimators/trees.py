"""Boosted trees on a node's columns, their aggregates, its structure and its neighbours' labels.

In a forecast they read summaries of the rows that came before an example. For links they rerank
candidates, as `link_trees` describes.
"""

from typing import Any, cast

import numpy as np
import torch
from pydantic import ConfigDict, Field, NonNegativeInt, PositiveFloat, PositiveInt
from torch import nn

from ..graph.record import Role
from ..graph.view import View
from ..settings.model import EstimatorSettings
from ..settings.times import Duration
from ..storage.artifact import nested, within
from ..tasks.base import BaseTask, Outputs
from ..tasks.labelled import LabelledTask
from ..transforms.known_labels import KnownLabels
from .base import BaseEstimator, State
from .history_table import HistoryTable, fit_history_table
from .node_table import NodeTable, fit_table
from .tree_heads import Finish, GraphHead, PairHead, pair_label_columns


class Settings(EstimatorSettings):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    graph: bool = Field(default=True, description="`false` reads a row's own columns alone.")
    labels: bool = Field(
        default=True,
        description="Read the training labels nearby, out of fold. In a forecast, read the "
        "labels and outcomes that are known.",
    )
    label_hops: int = Field(default=10, ge=2, description="How far the labels of nodes spread.")
    spectral: NonNegativeInt = Field(
        default=32, description="Features that say where in the graph a node lies."
    )
    projection: PositiveInt = Field(
        default=64, description="More features than this are projected to this many."
    )
    windows: list[Duration] = Field(
        default=[],
        description="In a forecast, the lengths of time to sum up, such as `[7d, 30d]`. By default "
        "they follow from `within`, or from the length of the training period.",
    )
    candidates: PositiveInt = Field(
        default=50, description="For links, about how many nodes its paths retrieve for a source."
    )
    rounds: PositiveInt = Field(default=1000, description="The most rounds of boosting.")
    patience: PositiveInt = Field(
        default=30, description="Stop after this many rounds without a lower validation loss."
    )
    learning_rate: PositiveFloat = Field(default=0.05, description="The weight of each tree.")
    leaves: int = Field(default=31, ge=2, description="The most leaves of a tree.")
    column_share: float = Field(
        default=0.25, gt=0, le=1, description="The share of the columns that each tree may use."
    )
    random_cuts: bool = Field(
        default=False, description="Try one random cut of each column, as extra-trees do."
    )
    examples: PositiveInt = Field(
        default=300_000, description="The most examples to learn from, and to stop on."
    )

    tasks = ("node", "edge", "graph", "forecast", "link")
    prefers_time = True
    imports = ("estimators.boosting", "estimators.link_trees")

    def ignores_edges(self) -> bool:
        return not self.graph


class Estimator(BaseEstimator):
    """Its state has the arrays of a `table` and of a `forest`, and says what the `examples` are."""

    settings: Settings

    @property
    def knows_nodes(self) -> bool:
        return bool(self.state.arrays.keys() & {"table/labels", "table/spectrum", "pair_labels"})

    @property
    def reads_edge_features(self) -> bool:
        return self.state.metadata["edge_features"]

    def fit(self, task: BaseTask, evaluation: View) -> None:
        if not task.makes_lists:
            self._boost(cast(LabelledTask, task), evaluation, rounds=None)
            return
        from .link_trees import fit_link_trees

        arrays = fit_link_trees(cast(Any, task), self.settings, self.context)
        self.state = State(arrays, {"examples": "links", "edge_features": False})

    def refit(self, task: BaseTask, epochs: int) -> None:
        self._boost(cast(LabelledTask, task), None, self.state.arrays["forest/rounds"])

    def prepare(self, view: View) -> None:
        table = None if self.state.metadata["examples"] == "links" else self._table(view, view)
        self.prepared = table, self._forest()

    def _table(self, view: View, *cached_views: View) -> NodeTable | HistoryTable:
        arrays = within("table", self.state.arrays)
        if view.database:
            return HistoryTable(self.settings, arrays)
        return NodeTable(self.settings, arrays, cached_views)

    def predict(self, view: View, nodes: np.ndarray) -> Outputs:
        if self.state.metadata["examples"] != "links":
            table, forest = self.prepared or (self._table(view), self._forest())
            return self._outputs(table, view, nodes, forest)
        from .link_trees import Reranked

        scorer = Reranked(view, self.settings, self.state.arrays)
        return Outputs(torch.empty(len(nodes), 0), scorer=scorer)

    def pair_decoder(self) -> nn.Module | None:
        return self._head(self._forest())

    def _boost(
        self, task: LabelledTask, evaluation: View | None, rounds: np.ndarray | None
    ) -> None:
        # LightGBM takes seconds to load, and a study is checked without it.
        from .boosting import Examples, fit_forest

        self.state = self._before_boosting(task)
        sample = task.sampled(self.settings.examples)
        table = self._table(task.input.view, evaluation or task.input.view)

        def examples(view: View, role: Role) -> Examples:
            outputs = self._outputs(table, view, sample.nodes(role), torch.from_numpy)
            rows, labels = sample.examples(outputs, role)
            return Examples(rows.numpy(), labels)

        forest = fit_forest(
            self.settings,
            task.target,
            examples(task.input.view, Role.TRAIN),
            examples(evaluation, Role.VALIDATION) if evaluation else None,
            self.context.seed,
            rounds,
            self.context.deadline,
        )
        self.state.arrays.update(nested("forest", forest))

    def _before_boosting(self, task: LabelledTask) -> State:
        settings = self.settings
        view = task.input.view
        if view.database:
            table = fit_history_table(view, task.seed_nodes, settings)
            return State(nested("table", table), {"examples": task.unit, "edge_features": False})
        reads_labels = settings.graph and settings.labels
        known = task.known_labels() if reads_labels else None
        # The graphs of a collection are not connected, so a place in one says nothing of another.
        spectral = settings.spectral if settings.graph and task.graph_index is None else 0
        table = fit_table(view, settings.projection, spectral, known and KnownLabels(*known))
        arrays = nested("table", table)
        metadata: dict[str, Any] = {
            "examples": task.unit,
            "edge_features": settings.graph and view.edges.feature_count > 0,
        }
        if task.pairing:
            metadata["symmetric"] = task.pairing.symmetric
        if task.pairing and reads_labels:
            arrays["pair_labels"] = pair_label_columns(
                view.edges.node_count,
                task.split.pairs[task.roles == Role.TRAIN],
                task.target.encode(task.training_labels),
                task.pairing.symmetric,
            )
        return State(arrays, metadata)

    def _outputs(
        self, table: NodeTable | HistoryTable, view: View, nodes: np.ndarray, finish: Finish
    ) -> Outputs:
        head = self._head(finish)
        vectors = None
        for positions, rows in table.rows(view, nodes):
            piece = finish(rows) if head is None else torch.from_numpy(rows)
            vectors = piece.new_empty(len(nodes), piece.shape[1]) if vectors is None else vectors
            vectors[positions] = piece
        assert vectors is not None
        if "pair_labels" in self.state.arrays:
            labels = view.carried_over(self.state.arrays["pair_labels"])[nodes]
            vectors = torch.cat([vectors, torch.from_numpy(labels).float()], 1)
        return Outputs(vectors, head)

    def _head(self, finish: Finish) -> nn.Module | None:
        metadata = self.state.metadata
        if metadata["examples"] == "pairs":
            labels = self.state.arrays.get("pair_labels", np.empty((0, 0)))
            return PairHead(finish, metadata["symmetric"], labels.shape[1])
        return GraphHead(finish) if metadata["examples"] == "graphs" else None

    def _forest(self) -> Finish:
        from .boosting import Forest

        return Forest(within("forest", self.state.arrays))
