"""The settings that tasks share, and how a task says that it is judged."""

from typing import Any, ClassVar, Literal, NamedTuple

from pydantic import Field

from graphmill.settings.strict import Strict
from graphmill.settings.training import Training
from graphmill.settings.transform import Transform

Metric = Literal[
    "accuracy", "micro_f1", "macro_f1", "roc_auc", "r2",
    "average_precision", "hits", "hit_rate", "mrr", "ndcg", "unique",
]  # fmt: skip


class Protocol(NamedTuple):
    """How a task is judged. `of` is a file in `tasks/splits/`, and `options` are its arguments.

    `shares` and `metric` are the defaults, where the data set's own do not apply.
    """

    of: str
    options: dict[str, Any]
    shares: tuple[float, float] | None = None
    metric: Metric | None = None


class TaskSettings(Strict):
    sampler: ClassVar[str] = "full"

    def protocol(self, labelled: bool) -> Protocol:
        """For a graph whose nodes have labels, or none."""
        raise NotImplementedError

    def transforms(self, training: Training) -> dict[str, Transform]:
        return {}

    def lookup(self) -> tuple[int, int] | None:
        """The shards that embed all nodes and the neighbours to look up, if the task does that."""
        return None


class RelationSettings(TaskSettings):
    relation: str | None = Field(
        default=None, description="The `type` of the edges to predict, if there are several."
    )
