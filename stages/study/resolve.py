"""From a study file to its problems and configurations, with every default filled in."""

import itertools
import json
import re
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, cast

import yaml

from graphmill.datasets.catalogue import Entry, catalogue
from graphmill.study.document import Document, Place
from graphmill.study.own import OwnFiles
from graphmill.study.random_split import RandomSplit
from graphmill.study.schema import DatasetEntry, Experiment, StudyFile
from graphmill.study.settings import ModelSettings, SamplerSettings, Training
from graphmill.study.source import methods, settings_class
from graphmill.study.strict import Strict

# A data set's name is also its folder's, beside index.html and results.csv.
DATASET_NAME = re.compile(r"\w[\w-]{0,99}")


@dataclass(frozen=True)
class Problem:
    """A graph with a task, a split and a metric. A winner is chosen within one problem.

    `own_files` has the sha256 of each file of the user's that the graph is read from.
    """

    name: str
    source: str
    entry: Entry
    options: Strict
    task: str
    split: str | RandomSplit
    metric: str
    inductive: bool
    own_files: dict[str, str]

    @property
    def splits(self) -> int:
        return self.entry.official[self.split] if isinstance(self.split, str) else self.split.count


@dataclass(frozen=True)
class Configuration:
    """One row of a leaderboard. `variant` spells what differs from the defaults."""

    problem: Problem
    model_name: str
    model: ModelSettings
    sampler_name: str
    sampler: SamplerSettings
    training: Training
    variant: str = field(compare=False)

    def objection(self) -> str | None:
        """Why it cannot be run, if it cannot."""
        weighted = getattr(self.problem.options, "weighted", self.problem.entry.weighted)
        if weighted and not self.sampler.takes_weights:
            return "the sampler needs a graph without edge weights"
        return self.sampler.objection(self.model)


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
    problems = {name: _problem(document, name, entry) for name, entry in file.datasets.items()}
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


def _problem(document: Document, name: str, values: object) -> Problem:
    place = ("datasets", name)
    if not DATASET_NAME.fullmatch(name):
        document.refuse(place, "a data set's name may hold letters, digits, '-' and '_' only.")
    given = document.validate(DatasetEntry, values, place)
    own = OwnFiles(document, place, given)
    if given.source:
        entry = catalogue()[
            document.choose((*place, "from"), "data set", given.source, catalogue())
        ]
    else:
        entry = own.entry()
    split = entry.split if given.split is None else given.split
    if isinstance(split, str):
        document.choose((*place, "split"), "split", split, [*entry.official, "random"])
    if not isinstance(split, str) or split == "random":
        split = document.validate(
            RandomSplit, {} if split == "random" else split, (*place, "split")
        )
    reader = settings_class(f"datasets.readers.{entry.reader}")
    held_out = {"held_out": split} if given.inductive and "held_out" in reader.model_fields else {}
    options = document.validate(
        reader, entry.options | given.options | held_out, (*place, "options")
    )
    source, metric = given.source or entry.reader, given.metric or entry.metric
    return Problem(
        name, source, entry, options, given.task, split, metric, given.inductive, own.digests
    )


def _expand(
    document: Document, place: Place, values: object, problems: dict[str, Problem]
) -> list[Configuration]:
    experiment = document.validate(Experiment, values, place)
    for number, name in enumerate(experiment.datasets):
        document.choose((*place, "datasets", number), "data set", name, [*problems, *catalogue()])
        if name not in problems:
            problems[name] = _problem(document, name, {"from": name})
    return [
        _configuration(document, place, experiment, problems[name], model, sampler)
        for name, model, sampler in itertools.product(
            experiment.datasets, range(len(experiment.models)), range(len(experiment.samplers))
        )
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
    model_name, model_keys = _named(document, at_model, "model", experiment.models[model_number])
    sampler_name, sampler_keys = _named(
        document, at_sampler, "sampler", experiment.samplers[sampler_number]
    )
    spelled: list[str] = []
    recipe: dict[str, Any] = {}
    if "recipe" in model_keys:
        known = recipes().get(model_name, {})
        name = document.choose((*at_model, "recipe"), "recipe", model_keys.pop("recipe"), known)
        recipe = known[name]
        spelled.append(f"recipe={name}")

    def settle(schema: type[Strict], base: dict[str, Any], keys: dict[str, Any], at: Place) -> Any:
        settings = document.validate(schema, base | keys, at)
        defaults = schema.model_validate(base).model_dump()
        changed = {key: v for key, v in settings.model_dump().items() if v != defaults[key]}
        spelled.extend(f"{key}={_spell(value)}" for key, value in changed.items())
        return settings

    tuned = recipe.get("training", {}) | recipe.get("datasets", {}).get(problem.source, {})
    model_class = settings_class(f"models.{model_name}")
    model = settle(model_class, recipe.get("model", {}), model_keys, at_model)
    sampler = settle(settings_class(f"samplers.{sampler_name}"), {}, sampler_keys, at_sampler)
    training = settle(Training, tuned, experiment.training, (*place, "training"))
    variant = " ".join(spelled)
    return Configuration(problem, model_name, model, sampler_name, sampler, training, variant)


def _named(document: Document, place: Place, what: str, entry: Any) -> tuple[str, dict[str, Any]]:
    """The name and the other keys of `gcn` or `{name: gcn, depth: 3}`."""
    keys = dict(entry) if isinstance(entry, dict) else {"name": entry}
    if "name" not in keys:
        document.refuse(place, "the key 'name' is missing.")
    return document.choose((*place, "name"), what, keys.pop("name"), methods(f"{what}s")), keys


def _spell(value: object) -> str:
    return json.dumps(value, separators=(",", ":")).replace('"', "")


@cache
def recipes() -> dict[str, dict[str, Any]]:
    return cast(dict, yaml.safe_load(Path(__file__).with_name("recipes.yaml").read_bytes()))
