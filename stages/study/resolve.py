"""Validation of a study, and its expansion into configurations with every default filled in."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ..io.sources import Sources
from ..settings.registry import FAMILIES, load
from ..settings.split import SplitSettings
from ..settings.training import Device
from .compatibility import model_with_task
from .configuration import Configuration
from .document import Document, KeyPath, entries_at
from .grid import cells, classical_configuration
from .portfolio import AUTO
from .problem import Problem, load_problem
from .space import SEARCHED, with_search, with_tuning
from .study_file import Experiment, Search, StudyFile

DEFAULT_SEEDS = 5
# In Graphmill 0.2, listing one of these models or samplers made a forecast of labelled edges with
# timestamps. Such a study must now name its task, so that its meaning does not change unnoticed.
IMPLIED_FORECAST = (AUTO, "trees", "tgat", "temporal")


class LeftOut(NamedTuple):
    """A configuration that a study lists but that cannot run, and the reason."""

    dataset: str
    model: str
    sampler: str
    variant: str
    reason: str


@dataclass(frozen=True)
class Study:
    """A validated study.

    Attributes:
        path: Its file, or None if it was given as a dictionary.
        sources: Its tables in memory, by the name that stands for their path.
        refitted: The names of the data sets with `refit`.
        time_limits: The `time_limit` of each data set that has one, in seconds.
        shortened: Whether the default run has cut part of it.
    """

    name: str
    path: Path | None
    sources: Sources
    description: str
    seeds: int
    device: Device
    configurations: list[Configuration]
    left_out: list[LeftOut]
    refitted: set[str]
    time_limits: dict[str, float]
    shortened: bool = False

    @property
    def problems(self) -> list[Problem]:
        return _distinct_problems(self.configurations)


def load_study(path: Path, most_trials: int | None = None) -> Study:
    """Read and validate a study file. Errors give the line and the key path.

    `most_trials` caps the trials of each search and each tuning.
    """
    return _resolve(Document.from_file(path), path.stem, most_trials)


def study_from(content: Mapping[str, Any], sources: Sources, name: str = "fit") -> Study:
    """Validate a study that is given as a dictionary. Errors give the key path.

    Paths are relative to the working folder. A table's `path` or `feature_file` may instead be a
    key of `sources`.
    """
    return _resolve(Document.from_mapping(content, sources), name, None)


def _resolve(document: Document, name: str, most_trials: int | None) -> Study:
    file = document.validate(StudyFile, document.content)
    experiments = {
        where: document.validate(Experiment, entry, where)
        for where, entry in entries_at(("experiments",), file.experiments)
    }
    defined = {key: load_problem(document, key, entry) for key, entry in file.datasets.items()}
    listed: list[Configuration] = []
    for where, experiment in experiments.items():
        _require_explicit_task(document, experiment, defined)
        for c, explicit_keys in cells(document, where, experiment, defined):
            trials = c.is_network and experiment.tune
            listed.append(with_tuning(c, _cap(trials, most_trials), explicit_keys) if trials else c)
    for where, entry in entries_at(("search",), file.search):
        listed += _search_configurations(document, where, entry, defined, most_trials)
    if not listed:
        document.refuse(("experiments",), "there are no `experiments` and no `search`.")

    configurations, left_out = _partition_by_compatibility(listed)
    if not configurations:
        reasons = dict.fromkeys(f"{o.model} with {o.sampler}: {o.reason}." for o in left_out)
        where = ("experiments",) if experiments else ("search",)
        document.refuse(where, f"nothing is left to run. {' '.join(reasons)}")
    problems = _distinct_problems(configurations)
    configurations += _constant_baselines(document, configurations)
    folds = [p.split.folds or 0 for p in problems if isinstance(p.split, SplitSettings)]
    refitted, time_limits = _refits_and_time_limits(document, experiments, problems)
    return Study(
        name=name,
        path=document.path,
        sources=document.sources,
        description=file.description,
        seeds=file.seeds or max([DEFAULT_SEEDS, *folds]),
        device=file.device,
        configurations=configurations,
        left_out=left_out,
        refitted=refitted,
        time_limits=time_limits,
    )


def _distinct_problems(configurations: list[Configuration]) -> list[Problem]:
    return list({c.problem.name: c.problem for c in configurations}.values())


def _require_explicit_task(
    document: Document, experiment: Experiment, problems: dict[str, Problem]
) -> None:
    entries = [*experiment.models, *(experiment.samplers or [])]
    names = [entry.get("name") if isinstance(entry, dict) else entry for entry in entries]
    for name in (name for name in names if name in IMPLIED_FORECAST):
        for dataset in experiment.datasets:
            if dataset in problems and problems[dataset].has_ambiguous_task:
                document.refuse(
                    ("datasets", dataset),
                    f"the labelled edges have a `time`, and listing `{name}` no longer makes them "
                    "a forecast. Add `task: forecast` for each example to see all earlier rows, or "
                    "`task: edge` for all held-out rows to see the training rows only.",
                )


def _search_configurations(
    document: Document,
    where: KeyPath,
    entry: object,
    problems: dict[str, Problem],
    most_trials: int | None,
) -> Iterator[Configuration]:
    """Yield a configuration for each data set, and the model-sampler pairs that cannot run."""
    search = document.validate(Search, entry, where)
    search = search.model_copy(update={"trials": _cap(search.trials, most_trials)})
    grid = list(cells(document, where, search, problems))
    for c, explicit_keys in grid:
        if not c.is_network:
            document.refuse((*where, "models"), f"{c.model_name} has no design to search over.")
        if c.initial:
            document.refuse((*where, "training"), "`initial` fixes the design. Use `tune` with it.")
        if searched_keys := explicit_keys & set(SEARCHED):
            key = min(searched_keys)
            document.refuse((*where, "models"), f"list the choices of `{key}` beside `models`.")
    for name in search.datasets:
        bases = [c for c, _ in grid if c.problem.name == name]
        incompatible = [c for c in bases if c.incompatibility()]
        if configuration := with_search(search, bases):
            yield configuration
        elif len(incompatible) < len(bases):
            message = "none of the models allows these widths, depths and activations."
            document.refuse(where, message)
        yield from incompatible


def _cap(trials: int, most_trials: int | None) -> int:
    return trials if most_trials is None else min(trials, most_trials)


def _partition_by_compatibility(
    listed: list[Configuration],
) -> tuple[list[Configuration], list[LeftOut]]:
    """Return the configurations that can run and those that cannot, without duplicates."""
    runnable = []
    left_out = []
    for c in listed:
        if reason := c.incompatibility():
            names = (c.problem.name, c.model_name, c.sampler_name, c.variant)
            left_out.append(LeftOut(*names, reason))
        elif c not in runnable:
            runnable.append(c)
    return runnable, list(dict.fromkeys(left_out))


def _constant_baselines(document: Document, listed: list[Configuration]) -> list[Configuration]:
    """Return the model `constant` for the user's own data and for ensembles, unless listed."""
    constant = load(FAMILIES["classical"], "constant").Settings()
    baselines = []
    for problem in _distinct_problems(listed):
        models = [c.model for c in listed if c.problem.name == problem.name]
        has_ensemble = any(model.is_ensemble for model in models)
        if has_ensemble and all(model.is_ensemble or model.trivial for model in models):
            message = f"`ensemble` needs other models on '{problem.name}' to blend."
            document.refuse(("experiments",), message)
        is_wanted = problem.user_files or has_ensemble
        if is_wanted and not model_with_task(constant, problem.task_name):
            baselines.append(classical_configuration(problem, "constant", constant))
    return [c for c in baselines if c not in listed]


def _refits_and_time_limits(
    document: Document, experiments: dict[KeyPath, Experiment], problems: list[Problem]
) -> tuple[set[str], dict[str, float]]:
    refitted = set()
    time_limits = {}
    with_auto = set()
    for where, experiment in experiments.items():
        for problem in (problem for problem in problems if problem.name in experiment.datasets):
            if experiment.refit and not problem.task.supervised:
                message = f"the task {problem.task_name} has no held-out labels to learn from."
                document.refuse((*where, "refit"), message)
            if AUTO in experiment.models:
                if problem.name in with_auto:
                    message = (
                        f"'{problem.name}' has `auto` already. Give the data set a second name."
                    )
                    document.refuse((*where, "models"), message)
                with_auto.add(problem.name)
            if experiment.refit:
                refitted.add(problem.name)
            if experiment.time_limit:
                time_limits[problem.name] = experiment.time_limit
    return refitted, time_limits
