"""The members of `auto`, which portfolio.yaml lists."""

from functools import cache
from pathlib import Path
from typing import Any, Literal

import yaml

from ..settings.strict import Strict

AUTO = "auto"

# What a member may need of the data; `study.allotment` tests each.
Need = Literal["features", "wide", "narrow"]


class Member(Strict):
    """A model with its settings. Its `recipe` names them, for a study that lists it by itself.

    tasks: those that it is tried on
    needs: what the data must have
    share: of the work that the portfolio may do
    large: other keys of the model for a large graph; with None it is left out there
    """

    name: str
    recipe: str
    model: dict[str, Any] = {}
    training: dict[str, Any] = {}
    tasks: list[str]
    needs: list[Need] = []
    share: float
    large: dict[str, Any] | None = None

    @property
    def label(self) -> str:
        return f"{self.name} {self.recipe}"


@cache
def portfolio() -> list[Member]:
    """The likeliest and cheapest first."""
    listed = yaml.safe_load(Path(__file__).with_name("portfolio.yaml").read_bytes())
    return [Member(**keys) for keys in listed]


def members_for(task: str) -> list[Member]:
    return [member for member in portfolio() if task in member.tasks]
