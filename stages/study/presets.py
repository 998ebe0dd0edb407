"""The settings that ship as YAML files: defaults by task and model, and the papers' recipes."""

from functools import cache
from pathlib import Path
from typing import Any

import yaml

from ..settings.strict import Strict
from .portfolio import portfolio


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
