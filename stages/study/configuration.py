"""A model, a sampler and a training on one problem, with every setting filled in."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..graph.view import WHOLE_VIEW
from ..settings.manifest import ConfigurationInfo
from ..settings.method import Device, Goal, Method, NamedModel, NamedSettings, NamedTask, Training
from ..settings.model import EstimatorSettings, ModelSettings
from ..settings.registry import FAMILIES, load, model_families, module_name
from ..settings.sampler import SamplerSettings
from ..settings.transform import Transform
from . import compatibility
from .job_settings import RunSettings, SearchCandidate, SearchSpace
from .presets import PortfolioMember
from .problem import Problem


class Space(NamedTuple):
    """A search space. `points` has the hyperparameter values of each of the `candidates`."""

    goal: Goal
    candidates: list["Configuration"]
    points: list[dict[str, Any]]

    def settings(self) -> SearchSpace:
        candidates = [
            SearchCandidate(settings=c.method_settings(), shown=c.description())
            for c in self.candidates
        ]
        return SearchSpace(goal=self.goal, candidates=candidates, points=self.points)


@dataclass(frozen=True)
class Configuration:
    """One row of a leaderboard.

    Attributes:
        initial: The sha256 of the model that training starts from, if there is one.
        variant: The settings that differ from the defaults, as text.
        space: The search space, if any. The other fields are then those of its first candidate.
        member: Its entry in the portfolio of `auto`. That stage scales the settings to the data.
        seeds: The number of seeds, if it differs from the study's.
    """

    problem: Problem
    model_name: str
    model: EstimatorSettings
    variant: str = field(default="", compare=False)
    # A model that is not a network keeps these defaults, and does not use them.
    sampler_name: str = "full"
    sampler: SamplerSettings = field(default_factory=lambda: load("sampling", "full").Settings())
    training: Training = field(default_factory=Training)
    initial: str | None = None
    space: Space | None = None
    member: PortfolioMember | None = None
    seeds: int | None = None

    @property
    def candidates(self) -> list["Configuration"]:
        """The configurations that its search chooses among, or just itself."""
        return self.space.candidates if self.space else [self]

    @property
    def is_network(self) -> bool:
        return isinstance(self.model, ModelSettings)

    def incompatibility(self) -> str | None:
        """Return the reason why this configuration cannot run, or None if it can."""
        return compatibility.incompatibility(self.problem, self.model, self.sampler, self.training)

    def transforms(self) -> list[Transform]:
        """Return the distinct preprocessing steps that its candidates need."""
        needed: list[Transform] = []
        for c in self.candidates:
            if isinstance(c.model, ModelSettings):
                needed += (c.model.transforms() | c.sampler.transforms(c.model)).values()
                needed += c.problem.task.transforms(c.training).values()
        return list({transform.key: transform for transform in needed}.values())

    def export_transforms(self, refit: bool, seeds: int) -> list[tuple[Transform, str]]:
        """Return the preprocessing that the export and a refit need, each with its view."""
        on_whole_graph = self.problem.protocol.holds_out_edges
        views = {WHOLE_VIEW if on_whole_graph else view for _, view in self.problem.views[:seeds]}
        return [
            (transform, view)
            for transform in self.transforms()
            if not transform.carried and (transform.per_view or refit)
            for view in sorted(views)
        ]

    def modules(self) -> list[str]:
        """Return the modules of its task, models and samplers, which a job loads by name."""
        modules = {f"tasks.{self.problem.task_name}"}
        if self.member:  # On a large graph, the portfolio switches to this sampler.
            modules.add("sampling.neighbor")
        for c in self.candidates:
            modules.add(module_name(FAMILIES[model_families()[c.model_name]], c.model_name))
            modules.update(c.model.imports)
            modules.add(module_name("sampling", c.sampler_name))
        return sorted(modules)

    def method_settings(self) -> Method:
        family = model_families()[self.model_name]
        model = NamedModel(name=self.model_name, family=family, settings=self.model.model_dump())
        sampler = NamedSettings(name=self.sampler_name, settings=self.sampler.model_dump())
        return Method(model=model, sampler=sampler, training=self.training)

    def run_settings(self, device: Device) -> RunSettings:
        # The shards matter only after training, so changing them must not retrain.
        keys = self.problem.task.model_dump(exclude={"shards"})
        task = NamedTask(name=self.problem.task_name, metric=self.problem.metric, settings=keys)
        method = self.method_settings()
        return RunSettings(**dict(method), task=task, initial=self.initial, device=device)

    def description(self) -> ConfigurationInfo:
        return ConfigurationInfo(
            model=self.model_name,
            sampler=self.sampler_name,
            variant=self.variant,
            ignores_edges=self.model.ignores_edges(),
            classical=not self.is_network,
            trivial=self.model.trivial,
            naive=self.model.is_naive,
        )
