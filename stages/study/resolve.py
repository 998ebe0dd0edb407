"""From a study file to its problems and configurations, with every default filled in."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, cast

import yaml

from graphmill.datasets.catalogue import catalogue
from graphmill.settings.model import ModelSettings
from graphmill.settings.registry import FAMILIES, load, methods
from graphmill.settings.strict import Strict
from graphmill.settings.training import Training
from graphmill.study.configuration import Configuration, spelled
from graphmill.study.document import Document, Place
from graphmill.study.own import located_file
from graphmill.study.problem import Problem, load_problem
from graphmill.study.schema import Crossing, Experiment, Search, StudyFile
from graphmill.study.space import SEARCHED, searched, tuned

USUAL_SEEDS = 5


class LeftOut(NamedTuple):
    dataset: str
    model: str
    sampler: str
    variant: str
    reason: str


@dataclass(frozen=True)
class Study:
    """It is `shortened` where the default run has left part of it out."""

    path: Path
    description: str
    seeds: int
    device: str
    configurations: list[Configuration]
    left_out: list[LeftOut]
    shortened: bool = False

    @property
    def name(self) -> str:
        return self.path.stem


def load_study(path: Path, most_trials: int | None = None) -> Study:
    """Read and check a study. Any fault is a `GraphmillError` that gives its place in the file."""
    document = Document(path)
    file = document.validate(StudyFile, document.content)
    problems = {name: load_problem(document, name, entry) for name, entry in file.datasets.items()}
    wanted: list[Configuration] = []
    for number, entry in enumerate(file.experiments):
        wanted += _experiment(document, ("experiments", number), entry, problems, most_trials)
    listed = isinstance(file.search, list)
    for number, entry in enumerate(file.search if listed else [file.search]):
        place: Place = ("search", number) if listed else ("search",)
        wanted += _search(document, place, entry, problems, most_trials)
    if not wanted:
        document.refuse(("experiments",), "there are no `experiments` and no `search`.")
    configurations: list[Configuration] = []
    left_out: list[LeftOut] = []
    for c in wanted:
        if reason := c.incompatibility():
            names = (c.problem.name, c.model_name, c.sampler_name)
            left_out.append(LeftOut(*names, c.variant, reason))
        elif c not in configurations:
            configurations.append(c)
    left_out = list(dict.fromkeys(left_out))
    if not configurations:
        reasons = dict.fromkeys(f"{o.model} with {o.sampler}: {o.reason}." for o in left_out)
        place = ("experiments",) if file.experiments else ("search",)
        document.refuse(place, f"nothing is left to run. {' '.join(reasons)}")
    configurations += [c for c in _constant_baselines(configurations) if c not in configurations]
    folds = [getattr(c.problem.split, "folds", None) or 0 for c in configurations]
    seeds = file.seeds or max(USUAL_SEEDS, *folds)
    return Study(path, file.description, seeds, file.device, configurations, left_out)


def _constant_baselines(configurations: list[Configuration]) -> Iterator[Configuration]:
    """The model `constant` for each problem on the user's own files whose task it can serve."""
    model = load(FAMILIES["classical"], "constant").Settings()
    sampler = load("sampling", "full").Settings()
    for problem in {c.problem.name: c.problem for c in configurations}.values():
        if problem.own_files and not model.incompatibility(problem.task_name):
            yield Configuration(
                problem, "classical", "constant", model, "full", sampler, Training(), None, ""
            )


def _experiment(
    document: Document, place: Place, values: object, problems: dict[str, Problem], most: int | None
) -> Iterator[Configuration]:
    experiment = document.validate(Experiment, values, place)
    for c, given in _crossed(document, place, experiment, problems):
        trials = experiment.tune if c.family == "models" else None
        yield tuned(c, min(trials, most or trials), given) if trials else c


def _search(
    document: Document, place: Place, values: object, problems: dict[str, Problem], most: int | None
) -> Iterator[Configuration]:
    """A configuration for each data set, and those pairs of model and sampler that cannot run."""
    search = document.validate(Search, values, place)
    search = search.model_copy(update={"trials": min(search.trials, most or search.trials)})
    crossed = list(_crossed(document, place, search, problems))
    for c, given in crossed:
        if c.family != "models":
            document.refuse((*place, "models"), f"{c.model_name} has no design to search over.")
        if c.initial:
            document.refuse((*place, "training"), "`initial` fixes the design. Use `tune` with it.")
        for key in given & set(SEARCHED):
            document.refuse((*place, "models"), f"list the choices of `{key}` beside `models`.")
    for name in search.datasets:
        bases = [c for c, _ in crossed if c.problem.name == name]
        found = searched(search, bases)
        if not found and not all(c.incompatibility() for c in bases):
            document.refuse(
                place, "none of the models allows these widths, depths and activations."
            )
        yield from filter(None, [found, *(c for c in bases if c.incompatibility())])


def _crossed(
    document: Document, place: Place, entry: Crossing, problems: dict[str, Problem]
) -> Iterator[tuple[Configuration, set[str]]]:
    """Each model with each sampler on each data set, and the keys that the study gives it."""
    for number, name in enumerate(entry.datasets):
        document.choose((*place, "datasets", number), "data set", name, [*problems, *catalogue()])
        if name not in problems:
            problems[name] = load_problem(document, name, {"from": name})
    choices = range(len(entry.models)), range(len(entry.samplers or [None]))
    for name, model, sampler in itertools.product(entry.datasets, *choices):
        c = _configuration(document, place, entry, problems[name], model, sampler)
        own = entry.models[model]
        yield c, {*entry.training, *(own if isinstance(own, dict) else ())}


def _configuration(
    document: Document,
    place: Place,
    experiment: Crossing,
    problem: Problem,
    model_number: int,
    sampler_number: int,
) -> Configuration:
    at_model, at_sampler = (*place, "models", model_number), (*place, "samplers", sampler_number)
    families = {name: family for family, package in FAMILIES.items() for name in methods(package)}
    name, keys = document.named(at_model, "model", experiment.models[model_number], families)
    words: list[str] = []
    recipe: dict[str, Any] = {}
    if "recipe" in keys:
        known = study_data("recipes").get(name, {})
        chosen = document.choose((*at_model, "recipe"), "recipe", keys.pop("recipe"), known)
        recipe = known[chosen]
        words.append(spelled("recipe", chosen))

    def settle(schema: type[Strict], base: dict[str, Any], keys: dict[str, Any], at: Place) -> Any:
        settings = document.validate(schema, base | keys, at)
        defaults = schema.model_validate(base).model_dump()
        changed = {key: v for key, v in settings.model_dump().items() if v != defaults[key]}
        words.extend(itertools.starmap(spelled, changed.items()))
        return settings

    schema = load(FAMILIES[families[name]], name).Settings
    network = issubclass(schema, ModelSettings)
    usual = study_data("defaults")["tasks"].get(problem.task_name, {}) if network else {}
    model = settle(schema, usual.get("model", {}) | recipe.get("model", {}), keys, at_model)
    of_model = len(words)

    own = model.sampler or problem.task.sampler
    wanted = experiment.samplers[sampler_number] if experiment.samplers else own
    sampler_name, sampler_keys = document.named(at_sampler, "sampler", wanted, methods("sampling"))
    sampler = settle(load("sampling", sampler_name).Settings, {}, sampler_keys, at_sampler)
    base = usual.get("training", {}) | study_data("defaults")["models"].get(name, {})
    base |= recipe.get("training", {}) | recipe.get("datasets", {}).get(problem.source, {})
    training, initial = settle(Training, base, experiment.training, (*place, "training")), None
    if not network:  # it neither samples nor trains, so all its variants are one
        sampler_name, sampler, training = "full", load("sampling", "full").Settings(), Training()
        del words[of_model:]
    if training.initial:
        path, initial = located_file(document, (*place, "training", "initial"), training.initial)
        training = training.model_copy(update={"initial": path})
    method = (families[name], name, model, sampler_name, sampler)
    return Configuration(problem, *method, training, initial, " ".join(words))


@cache
def study_data(name: str) -> dict[str, dict[str, Any]]:
    return cast(dict, yaml.safe_load(Path(__file__).with_name(f"{name}.yaml").read_bytes()))
