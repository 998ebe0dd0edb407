"""The graph of a forecast: tables whose rows have links and times."""

from dataclasses import dataclass, replace
from typing import Literal, Self, cast

import numpy as np

from .record import Graph, Nodes


@dataclass(frozen=True)
class Forecast:
    """What is predicted in a database. The examples are the rows of `table`.

    origin: the key of the study that those stand under
    dated:  whether the times are dates, and not numbers in a unit of their own
    wait:   how long after an example's time its label is known
    within: the length of the window that a label sums up, or 0
    span:   the length of the training period, once there is a split
    """

    table: str
    origin: Literal["nodes", "edges", "targets"]
    dated: bool
    wait: float = 0.0
    within: float = 0.0
    span: float = 0.0


@dataclass(frozen=True, kw_only=True)
class Database(Graph):
    """Each node type is a table. It has no relations, because what a row is joined to depends on
    who asks, and when. `graphmill.sampling.history` answers that from the links and the times.
    """

    forecast: Forecast

    @property
    def examples(self) -> Nodes:
        return self.node_types[self.forecast.table]

    @property
    def example_times(self) -> np.ndarray:
        return cast(np.ndarray, self.examples.times)

    @property
    def entities(self) -> str:
        """The type that `targets` are about."""
        (link,) = self.examples.links.values()
        return link.target

    def holds_targets(self, table: str) -> bool:
        return table == self.forecast.table and self.forecast.origin == "targets"

    def is_seen(self, table: str) -> bool:
        """Whether an example may ever see its rows."""
        return not self.holds_targets(table) or self.node_types[table].delay is not None

    def with_examples(self, examples: Nodes) -> Self:
        return replace(self, node_types=self.node_types | {self.forecast.table: examples})
