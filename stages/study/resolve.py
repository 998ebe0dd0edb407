"""From a study file to its problems and configurations, with every default filled in."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ..datasets.catalogue import catalogue
from ..settings.registry import FAMILIES, load
from ..settings.split import SplitSettings
from .compatibility import model_with_task
from .configuration import Configuration
from .document import Document, KeyPath, Source
from .grid import cells, classical_configuration, prefers_time
from .portfolio import AUTO
from .problem import Problem, load_problem
from .schema import Experiment, Search, StudyFile
from .space import SEARCHED, searched, tuned

DEFAULT_SEEDS = 5


class LeftOut(NamedTuple):
    """A configuration that a study lists but that cannot run, and why."""

    dataset: str
    model: str
    sampler: str
    variant: str
    reason: str


@dataclass(frozen=True)
class Study:
    """A checked study. It is `shortened` if the default run has cut part of it.

    `refitted` names the data sets with `refit`, and `time_limits` has their limits by name.
    """

    name: str
    path: Path | None
    sources: Mapping[str, Source]
    description: str
    seeds: int
    device: str
    configurations: list[Configuration]
    left_out: list[LeftOut]
    refitted: set[str]
    time_limits: dict[str, float]
    shortened: bool = False


def load_study(path: Path, most_trials: int | None = None) -> Study:
    """Read and check a study. Any fault is a `GraphmillError` that gives its place in the file.

    `most_trials` caps each search and each tuning.
    """
    return _resolve(Document.from_file(path), path.stem, most_trials)


def study_from(
    content: Mapping[str, Any], sources: Mapping[str, Source], name: str = "fit"
) -> Study:
    """Validate a study that is given as a dictionary. Errors give the key path.

    Paths are relative to the working folder. A table's `path` or `feature_file` may instead be a
    key of `sources`.
    """
    return _resolve(Document.from_mapping(content, sources), name, None)


def _resolve(document: Document, name: str, most_trials: int | None) -> Study:
    file = document.validate(StudyFile, document.content)
    listed = list(_listed_configurations(document, file, most_trials))
    if not listed:
        document.refuse(("experiments",), "there are no `experiments` and no `search`.")
    configurations, left_out = _runnable(listed)
    if not configurations:
        reasons = dict.fromkeys(f"{o.model} with {o.sampler}: {o.reason}." for o in left_out)
        place = ("experiments",) if file.experiments else ("search",)
        document.refuse(place, f"nothing is left to run. {' '.join(reasons)}")
    problems = list({c.problem.name: c.problem for c in configurations}.values())
    with_ensemble = {c.problem.name for c in configurations if c.model.combines}
    of_models = {
        c.problem.name for c in configurations if not (c.model.combines or c.model.trivial)
    }
    for alone in with_ensemble - of_models:
        document.refuse(("experiments",), f"`ensemble` needs other models on '{alone}' to blend.")
    baselines = _constant_baselines(problems, with_ensemble)
    configurations += [c for c in baselines if c not in configurations]
    seeds = file.seeds or max(DEFAULT_SEEDS, *map(_folds, problems))
    finishing = _finishing(document, file, problems)
    return Study(
        name,
        document.path,
        document.sources,
        file.description,
        seeds,
        file.device,
        configurations,
        left_out,
        *finishing,
    )


def _finishing(
    document: Document, file: StudyFile, problems: list[Problem]
) -> tuple[set[str], dict[str, float]]:
    """The fields `refitted` and `time_limits` of the study."""
    refitted = set()
    time_limits = {}
    automatic = set()
    for number, entry in enumerate(file.experiments):
        experiment = document.validate(Experiment, entry, ("experiments", number))
        for problem in (problem for problem in problems if problem.name in experiment.datasets):
            if experiment.refit and problem.task_name not in ("node", "edge", "graph", "forecast"):
                fault = f"the task {problem.task_name} has no held-out labels to learn from."
                document.refuse(("experiments", number, "refit"), fault)
            if AUTO in experiment.models:
                if problem.name in automatic:
                    fault = f"'{problem.name}' has `auto` already. Give the data set a second name."
                    document.refuse(("experiments", number, "models"), fault)
                automatic.add(problem.name)
            if experiment.refit:
                refitted.add(problem.name)
            if experiment.time_limit:
                time_limits[problem.name] = experiment.time_limit
    return refitted, time_limits


def _listed_configurations(
    document: Document, file: StudyFile, most_trials: int | None
) -> Iterator[Configuration]:
    """Those of the experiments and then of the searches, whether or not they can run."""
    timed, automatic = _special_datasets(document, file)
    entries = {name: {"from": name} for name in automatic & catalogue().keys()} | file.datasets
    problems = {
        name: load_problem(document, name, entry, name in timed, name in automatic)
        for name, entry in entries.items()
    }
    for number, entry in enumerate(file.experiments):
        yield from _experiment(document, ("experiments", number), entry, problems, most_trials)
    if isinstance(file.search, list):
        for number, entry in enumerate(file.search):
            yield from _search(document, ("search", number), entry, problems, most_trials)
    else:
        yield from _search(document, ("search",), file.search, problems, most_trials)


def _special_datasets(document: Document, file: StudyFile) -> tuple[set[str], set[str]]:
    """Those with a model or a sampler that is made for forecasts, and those with `auto`."""
    timed = set()
    automatic = set()
    for number, entry in enumerate(file.experiments):
        experiment = document.validate(Experiment, entry, ("experiments", number))
        if prefers_time(document, ("experiments", number), experiment):
            timed.update(experiment.datasets)
        if AUTO in experiment.models:
            automatic.update(experiment.datasets)
    return timed, automatic


def _experiment(
    document: Document,
    place: KeyPath,
    entry: object,
    problems: dict[str, Problem],
    most_trials: int | None,
) -> Iterator[Configuration]:
    experiment = document.validate(Experiment, entry, place)
    for configuration, given_keys in cells(document, place, experiment, problems):
        if experiment.tune and configuration.is_network:
            yield tuned(configuration, _capped(experiment.tune, most_trials), given_keys)
        else:
            yield configuration


def _search(
    document: Document,
    place: KeyPath,
    entry: object,
    problems: dict[str, Problem],
    most_trials: int | None,
) -> Iterator[Configuration]:
    """A configuration for each data set, and those pairs of model and sampler that cannot run."""
    search = document.validate(Search, entry, place)
    search = search.model_copy(update={"trials": _capped(search.trials, most_trials)})
    grid = list(cells(document, place, search, problems))
    for c, given_keys in grid:
        if not c.is_network:
            document.refuse((*place, "models"), f"{c.model_name} has no design to search over.")
        if c.initial:
            document.refuse((*place, "training"), "`initial` fixes the design. Use `tune` with it.")
        if searched_keys := given_keys & set(SEARCHED):
            key = min(searched_keys)
            document.refuse((*place, "models"), f"list the choices of `{key}` beside `models`.")
    for name in search.datasets:
        bases = [c for c, _ in grid if c.problem.name == name]
        incompatible = [c for c in bases if c.incompatibility()]
        if configuration := searched(search, bases):
            yield configuration
        elif len(incompatible) < len(bases):
            document.refuse(
                place, "none of the models allows these widths, depths and activations."
            )
        yield from incompatible


def _capped(trials: int, most_trials: int | None) -> int:
    return trials if most_trials is None else min(trials, most_trials)


def _runnable(listed: list[Configuration]) -> tuple[list[Configuration], list[LeftOut]]:
    """The configurations that can run and those that cannot, each once."""
    configurations = []
    left_out = []
    for c in listed:
        if reason := c.incompatibility():
            left_out.append(
                LeftOut(c.problem.name, c.model_name, c.sampler_name, c.variant, reason)
            )
        elif c not in configurations:
            configurations.append(c)
    return configurations, list(dict.fromkeys(left_out))


def _constant_baselines(
    problems: list[Problem], with_ensemble: set[str]
) -> Iterator[Configuration]:
    """The model `constant` wherever it can serve the user's own files, or an ensemble."""
    model = load(FAMILIES["classical"], "constant").Settings()
    for problem in problems:
        wanted = problem.user_files or problem.name in with_ensemble
        if wanted and not model_with_task(model, problem.task_name):
            yield classical_configuration(problem, "constant", model)


def _folds(problem: Problem) -> int:
    """The number of folds of its split, or 0."""
    return (problem.split.folds or 0) if isinstance(problem.split, SplitSettings) else 0
