"""Predict the labels of examples that have a time, each from what was known before it."""

from typing import cast

import numpy as np
import pyarrow as pa
from torch import Tensor

from ..data.examples import example_names
from ..graph.database import Database
from ..graph.record import Graph, Role, is_known
from ..settings.task import EvaluationProtocol, Level, TaskSettings
from ..storage.artifact import Arrays, Metadata
from . import node
from .base import Outputs
from .breakdown import by_period
from .predictions import role_names
from .targets.kinds import Target


class Settings(TaskSettings):
    level = Level.TIMED
    supervised = True
    explainable = True
    sampler = "temporal"

    def protocol(self, labelled: bool) -> EvaluationProtocol:
        return EvaluationProtocol("times", {})


class Task(node.Task):
    """The nodes of its views are the examples, and all else is in the views' database."""

    @property
    def _database(self) -> Database:
        return cast(Database, self.input.view.database)

    def names(self, graph: Graph) -> pa.Table:
        return example_names(self._database, np.arange(len(self.roles)))

    def table(self, target: Target, outputs: Outputs, names: pa.Table) -> pa.Table:
        """A labelled example without a role lay between two parts."""
        parts = role_names(self.roles).to_numpy(False)
        parts[is_known(self.labels) & (self.roles == Role.NONE) & self._within_split()] = "gap"
        columns = dict(zip(names.column_names, names.columns, strict=True))
        last = {"row": columns.pop("row")} if "row" in columns else {}
        split = {"split": pa.array(parts, pa.string())}
        table = pa.table(columns | split | target.columns(outputs.vectors) | last)
        return table.filter(table["time"].is_valid())

    def _within_split(self) -> np.ndarray:
        """(k,) bool: the examples that a column of roles, if there is one, gave any."""
        named = self._database.examples.splits.get(self.metadata.column or "")
        return np.ones(len(self.roles), bool) if named is None else named[0] != Role.NONE

    def errors(self, output: Tensor, degrees: np.ndarray) -> Metadata:
        database = self._database
        times = database.example_times[self.nodes(Role.TEST)]
        judged = (self.target, output, self.example_labels(Role.TEST), self.input.metric)
        periods = by_period(*judged, times, database.forecast.dated)
        return super().errors(output, degrees) | {"by_degree": [], "by_period": periods}

    def known_labels(self) -> None:  # type: ignore[override]
        """Labels reach a model through the history alone."""

    def picture_colours(self) -> Arrays:
        return {}
