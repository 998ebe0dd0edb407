"""Recommend items to a user, from their whole history or from their latest item."""

from typing import Any, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from ..settings.method import Training
from ..settings.task import EvaluationProtocol, Level, RelationSettings
from ..settings.transform import Transform
from .base import TaskInput
from .histories import HistoryTask
from .next_item import NextItem
from .whole_history import WholeHistory


class Settings(RelationSettings):
    level = Level.USER
    ranks = "items"

    query: Literal["latest", "history"] = Field(
        default="latest",
        description="Rank items from the user's latest item, or from their whole history. `auto` "
        "needs `history`.",
    )
    liked: PositiveFloat | None = Field(
        default=None,
        description="The lowest rating that counts as liked, where the edges' `weight` is a "
        "rating. It needs `query: history`.",
    )
    k: PositiveInt = Field(default=10, description="The length of a ranked list.")
    shards: PositiveInt = Field(
        default=2, description="Jobs per layer when all items are embedded."
    )

    @model_validator(mode="after")
    def _ratings_need_the_history(self) -> Self:
        if self.liked and self.query != "history":
            raise ValueError("`liked` needs `query: history`")
        return self

    def protocol(self, labelled: bool) -> EvaluationProtocol:
        options: dict[str, Any] = {"relation": self.relation}
        if self.query == "history":
            options["next_item"] = False
            return EvaluationProtocol("histories", options, (0.8, 0.1), "ndcg")
        return EvaluationProtocol("histories", options, (0.8, 0.1), "hit_rate")

    def preset(self) -> str | None:
        return "recommend by history" if self.query == "history" else None

    def transforms(self, training: Training) -> dict[str, Transform]:
        if not training.hard_negatives or self.query == "history":
            return {}
        options = {"ranks": list(training.hard_ranks)}
        return {"hard_negatives": Transform("precompute", "hard_negatives", options)}

    def lookup(self) -> tuple[int, int]:
        return self.shards, self.k


def Task(task_input: TaskInput) -> HistoryTask:
    return (WholeHistory if task_input.settings.query == "history" else NextItem)(task_input)
