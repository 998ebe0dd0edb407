"""From a study file to its problems and configurations, with every default filled in."""

import itertools
import json
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, cast

import yaml

from graphmill.datasets.catalogue import catalogue
from graphmill.study.document import Document, Place
from graphmill.study.own import located_file
from graphmill.study.problem import Problem, load_problem
from graphmill.study.schema import Experiment, StudyFile
from graphmill.study.settings import MethodSettings, ModelSettings, Need, SamplerSettings, Training
from graphmill.study.source import methods, settings_class
from graphmill.study.strict import Strict

# The packages whose files a study may list under `models`.
FAMILIES = ("models", "classical")


@dataclass(frozen=True)
class Configuration:
    """One row of a leaderboard. `variant` spells what differs from the defaults.

    `initial` is the sha256 of the model that training starts from, if there is one.
    """

    problem: Problem
    family: str
    model_name: str
    model: MethodSettings
    sampler_name: str
    sampler: SamplerSettings
    training: Training
    initial: str | None
    variant: str = field(compare=False)

    def objection(self) -> str | None:
        """Why it cannot be run, if it cannot."""
        if reason := self.model.objection(self.problem.task_name):
            return reason
        weighted = getattr(self.problem.options, "weighted", self.problem.entry.weighted)
        if weighted and not self.sampler.takes_weights:
            return "the sampler needs a graph without edge weights"
        return self.sampler.objection(self.model) if isinstance(self.model, ModelSettings) else None

    def needs(self) -> dict[str, Need]:
        if not isinstance(self.model, ModelSettings):
            return {}
        own = self.model.needs() | self.sampler.needs(self.model)
        return own | self.problem.task.needs(self.training)

    @property
    def ignores_edges(self) -> bool:
        model = self.model
        return isinstance(model, ModelSettings) and not (
            model.hops() or model.needs() or model.learn_ids
        )


class LeftOut(NamedTuple):
    dataset: str
    model: str
    sampler: str
    variant: str
    reason: str


@dataclass(frozen=True)
class Study:
    name: str
    description: str
    seeds: int
    device: str
    configurations: list[Configuration]
    left_out: list[LeftOut]


def load_study(path: Path) -> Study:
    """Read and check a study. Any fault is a `GraphmillError` that gives its place in the file."""
    document = Document(path)
    file = document.validate(StudyFile, document.content)
    problems = {name: load_problem(document, name, entry) for name, entry in file.datasets.items()}
    configurations: list[Configuration] = []
    left_out: list[LeftOut] = []
    for number, entry in enumerate(file.experiments):
        for c in _expand(document, ("experiments", number), entry, problems):
            if reason := c.objection():
                names = (c.problem.name, c.model_name, c.sampler_name)
                left_out.append(LeftOut(*names, c.variant, reason))
            elif c not in configurations:
                configurations.append(c)
    left_out = list(dict.fromkeys(left_out))
    if not configurations:
        reasons = dict.fromkeys(f"{o.model} with {o.sampler}: {o.reason}." for o in left_out)
        document.refuse(("experiments",), f"nothing is left to run. {' '.join(reasons)}")
    return Study(path.stem, file.description, file.seeds, file.device, configurations, left_out)


def _expand(
    document: Document, place: Place, values: object, problems: dict[str, Problem]
) -> list[Configuration]:
    experiment = document.validate(Experiment, values, place)
    for number, name in enumerate(experiment.datasets):
        document.choose((*place, "datasets", number), "data set", name, [*problems, *catalogue()])
        if name not in problems:
            problems[name] = load_problem(document, name, {"from": name})
    choices = range(len(experiment.models)), range(len(experiment.samplers or [None]))
    return [
        _configuration(document, place, experiment, problems[name], model, sampler)
        for name, model, sampler in itertools.product(experiment.datasets, *choices)
    ]


def _configuration(
    document: Document,
    place: Place,
    experiment: Experiment,
    problem: Problem,
    model_number: int,
    sampler_number: int,
) -> Configuration:
    at_model, at_sampler = (*place, "models", model_number), (*place, "samplers", sampler_number)
    families = {name: family for family in FAMILIES for name in methods(family)}
    name, keys = document.named(at_model, "model", experiment.models[model_number], families)
    spelled: list[str] = []
    recipe: dict[str, Any] = {}
    if "recipe" in keys:
        known = study_data("recipes").get(name, {})
        chosen = document.choose((*at_model, "recipe"), "recipe", keys.pop("recipe"), known)
        recipe = known[chosen]
        spelled.append(f"recipe={chosen}")

    def settle(schema: type[Strict], base: dict[str, Any], keys: dict[str, Any], at: Place) -> Any:
        settings = document.validate(schema, base | keys, at)
        defaults = schema.model_validate(base).model_dump()
        changed = {key: v for key, v in settings.model_dump().items() if v != defaults[key]}
        spelled.extend(f"{key}={_spell(value)}" for key, value in changed.items())
        return settings

    schema = settings_class(f"{families[name]}.{name}")
    network = issubclass(schema, ModelSettings)
    usual = study_data("defaults")["tasks"].get(problem.task_name, {}) if network else {}
    model = settle(schema, usual.get("model", {}) | recipe.get("model", {}), keys, at_model)
    of_model = len(spelled)

    wanted = experiment.samplers[sampler_number] if experiment.samplers else model.sampler
    sampler_name, sampler_keys = document.named(at_sampler, "sampler", wanted, methods("samplers"))
    sampler = settle(settings_class(f"samplers.{sampler_name}"), {}, sampler_keys, at_sampler)
    tuned = usual.get("training", {}) | study_data("defaults")["models"].get(name, {})
    tuned |= recipe.get("training", {}) | recipe.get("datasets", {}).get(problem.source, {})
    training, initial = settle(Training, tuned, experiment.training, (*place, "training")), None
    if not network:  # it neither samples nor trains, so all its variants are one
        sampler_name, sampler, training = "full", settings_class("samplers.full")(), Training()
        del spelled[of_model:]
    if training.initial:
        path, initial = located_file(document, (*place, "training", "initial"), training.initial)
        training = training.model_copy(update={"initial": path})
    method = (families[name], name, model, sampler_name, sampler)
    return Configuration(problem, *method, training, initial, " ".join(spelled))


def _spell(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).replace('"', "")


@cache
def study_data(name: str) -> dict[str, dict[str, Any]]:
    return cast(dict, yaml.safe_load(Path(__file__).with_name(f"{name}.yaml").read_bytes()))
