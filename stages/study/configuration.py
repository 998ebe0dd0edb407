"""One way to solve a problem, with every setting filled in."""

import json
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..settings.goal import Goal
from ..settings.model import EstimatorSettings, ModelSettings
from ..settings.registry import FAMILIES, module_name
from ..settings.sampler import SamplerSettings
from ..settings.training import Training
from ..settings.transform import Transform
from . import compatibility
from .portfolio import Member
from .problem import Problem


class Space(NamedTuple):
    """What a search chooses among. Each of `points` holds the choices that make its candidate."""

    goal: Goal
    candidates: list["Configuration"]
    points: list[dict[str, Any]]


@dataclass(frozen=True)
class Configuration:
    """One row of a leaderboard. `variant` spells what differs from the defaults.

    `initial` is the sha256 of the model that training starts from, if there is one. With a `space`,
    the settings are those of its first candidate, until a search has chosen. Those of a `member` of
    `auto` are cut to size by the stage `portfolio`. `seeds` replaces the study's number of them.
    """

    problem: Problem
    family: str
    model_name: str
    model: EstimatorSettings
    sampler_name: str
    sampler: SamplerSettings
    training: Training
    initial: str | None
    variant: str = field(compare=False)
    space: Space | None = None
    member: Member | None = None
    seeds: int | None = None

    @property
    def candidates(self) -> list["Configuration"]:
        """The configurations that a search chooses among, or else just this one."""
        return self.space.candidates if self.space else [self]

    def incompatibility(self) -> str | None:
        """Why it cannot be run, if it cannot."""
        return compatibility.incompatibility(self.problem, self.model, self.sampler, self.training)

    def transforms(self) -> list[Transform]:
        """The transforms that any of its candidates needs, each once."""
        needed: list[Transform] = []
        for c in self.candidates:
            if isinstance(c.model, ModelSettings):
                needed += (c.model.transforms() | c.sampler.transforms(c.model)).values()
                needed += c.problem.task.transforms(c.training).values()
        return list({transform.key: transform for transform in needed}.values())

    def modules(self) -> list[str]:
        """The modules of its task, models and samplers, which a job loads by name."""
        modules = {f"tasks.{self.problem.task_name}"}
        if self.member:
            modules.add("sampling.neighbor")
        for c in self.candidates:
            modules.add(module_name(FAMILIES[c.family], c.model_name))
            modules.update(c.model.imports)
            modules.add(module_name("sampling", c.sampler_name))
        return sorted(modules)

    def settings(self) -> dict[str, Any]:
        """The settings of its model, sampler and training, as JSON for a job."""
        model = {
            "name": self.model_name,
            "family": self.family,
            "settings": self.model.model_dump(),
        }
        return {
            "model": model,
            "sampler": {"name": self.sampler_name, "settings": self.sampler.model_dump()},
            "training": self.training.model_dump(mode="json"),
        }

    def description(self) -> dict[str, Any]:
        """Its entry in the manifest, from which a report labels it."""
        return {
            "model": self.model_name,
            "sampler": self.sampler_name,
            "variant": self.variant,
            "ignores_edges": self.model.ignores_edges(),
            "classical": not self.is_network,
            "trivial": self.model.trivial,
        }

    @property
    def is_network(self) -> bool:
        return isinstance(self.model, ModelSettings)


def spelled(key: str, value: object) -> str:
    """A setting as a variant shows it, such as `fanout=[15,10]`."""
    text = json.dumps(value, separators=(",", ":"), ensure_ascii=False).replace('"', "")
    return f"{key}={text}"
