"""The members of `auto`, which portfolio.yaml lists."""

from functools import cache
from pathlib import Path
from typing import Any, Literal

import yaml

from ..settings.strict import Strict

AUTO = "auto"

# The requirements that a member may have on the features. `study.allotment` checks them.
Need = Literal["features", "wide", "narrow"]


class PortfolioEntry(Strict):
    """A model with its settings, which a study can also select by the name in `recipe`.

    Attributes:
        tasks: The tasks on which it runs.
        share: Its share of the portfolio's compute budget.
        large: Overrides of `model` for a large graph. With None, it is skipped on such a graph.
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
def portfolio() -> list[PortfolioEntry]:
    """Return all members, those that are cheapest and likeliest to win first."""
    listed = yaml.safe_load(Path(__file__).with_name("portfolio.yaml").read_bytes())
    return [PortfolioEntry(**keys) for keys in listed]


def members_for(task: str) -> list[PortfolioEntry]:
    return [member for member in portfolio() if task in member.tasks]
