"""The settings that ship as YAML files: the defaults, the papers' recipes and `auto`'s members."""

from functools import cache
from pathlib import Path
from typing import Any, Literal

import yaml

from ..settings.strict import Strict

AUTO = "auto"


class PortfolioEntry(Strict):
    """A model with its settings, which a study can also select by the name in `recipe`.

    Attributes:
        tasks: The tasks on which it runs.
        needs: Its requirements on the features, which the stage `portfolio` checks.
        share: Its weight when the portfolio's time budget is divided.
        large: Overrides of `model` for a large graph. With None, it is skipped on such a graph.
    """

    name: str
    recipe: str
    model: dict[str, Any] = {}
    training: dict[str, Any] = {}
    tasks: list[str]
    needs: list[Literal["features", "wide", "narrow"]] = []
    share: float
    large: dict[str, Any] | None = None

    @property
    def label(self) -> str:
        return f"{self.name} {self.recipe}"


@cache
def portfolio() -> list[PortfolioEntry]:
    """Return all members, those that are cheapest and likeliest to win first."""
    return [PortfolioEntry(**keys) for keys in _read("portfolio.yaml")]


def members_for(task: str) -> list[PortfolioEntry]:
    return [member for member in portfolio() if task in member.tasks]


class Preset(Strict):
    """Keys of a model and of its training. `datasets` has training keys by catalogue entry.

    `separable` has further keys for a model that can have weights for each relation.
    """

    model: dict[str, Any] = {}
    separable: dict[str, Any] = {}
    training: dict[str, Any] = {}
    datasets: dict[str, dict[str, Any]] = {}


class Defaults(Strict):
    """The defaults that each task sets for all networks, and each model's training defaults."""

    tasks: dict[str, Preset]
    models: dict[str, dict[str, Any]]


@cache
def defaults() -> Defaults:
    return Defaults(**_read("defaults.yaml"))


@cache
def recipes(model: str) -> dict[str, Preset]:
    """Return a model's recipes by name: its papers' settings, and its members of `auto`."""
    papers = {name: Preset(**keys) for name, keys in _read("recipes.yaml").get(model, {}).items()}
    members = (member for member in portfolio() if member.name == model)
    return papers | {m.recipe: Preset(model=m.model, training=m.training) for m in members}


@cache
def _read(name: str) -> Any:
    return yaml.safe_load(Path(__file__).with_name(name).read_bytes())
