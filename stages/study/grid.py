"""From an experiment's lists of data sets, models and samplers to one configuration for each cell.

A setting comes from the study, or else from the recipe, the model's defaults, the task's defaults
and the schema, in that order.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ..datasets.catalogue import catalogue
from ..settings.model import EstimatorSettings, ModelSettings
from ..settings.registry import FAMILIES, available, load, model_families
from ..settings.sampler import SamplerSettings
from ..settings.strict import Strict
from ..settings.training import Training
from .configuration import Configuration, spelled
from .document import Document, KeyPath
from .portfolio import AUTO, members_for
from .presets import Preset, defaults, recipes
from .problem import Problem, load_problem
from .schema import Experiment, Grid
from .user_files import located_file


class Cell(NamedTuple):
    """A configuration, and the keys of its model and training that the study sets itself."""

    configuration: Configuration
    given_keys: set[str]


def cells(
    document: Document, place: KeyPath, grid: Grid, problems: dict[str, Problem]
) -> Iterator[Cell]:
    """Each model with each sampler on each data set. `problems` are the study's `datasets`."""
    known = [*problems, *catalogue()]
    chosen = []
    for number, name in enumerate(grid.datasets):
        document.choose((*place, "datasets", number), "data set", name, known)
        chosen.append(problems.get(name) or load_problem(document, name, {"from": name}))
    model_numbers = range(len(grid.models))
    sampler_numbers = range(len(grid.samplers) if grid.samplers else 1)
    for problem, model, sampler in itertools.product(chosen, model_numbers, sampler_numbers):
        entry = grid.models[model]
        given_keys = {*grid.training, *(entry if isinstance(entry, dict) else ())}
        reader = _CellReader(document, place, grid, problem)
        if entry == AUTO and isinstance(grid, Experiment):
            yield from (Cell(c, given_keys) for c in reader.automatic(model))
        else:
            yield Cell(reader.configuration(entry, model, sampler), given_keys)


def prefers_time(document: Document, place: KeyPath, grid: Grid) -> bool:
    """Whether it has `auto`, or a model or a sampler that is made for forecasts."""
    families = model_families()
    for number, entry in enumerate(grid.models):
        if entry == AUTO:
            return True
        name, _ = document.name_and_keys((*place, "models", number), "model", entry, families)
        if load(FAMILIES[families[name]], name).Settings.prefers_time:
            return True
    for number, entry in enumerate(grid.samplers or []):
        name, _ = document.name_and_keys(
            (*place, "samplers", number), "sampler", entry, available("sampling")
        )
        if load("sampling", name).Settings.follows_time:
            return True
    return False


def classical_configuration(
    problem: Problem, name: str, model: EstimatorSettings, variant: str = ""
) -> Configuration:
    """Only a network has a sampler and a training, so here they stay at their defaults."""
    return Configuration(
        problem=problem,
        family=model_families()[name],
        model_name=name,
        model=model,
        sampler_name="full",
        sampler=load("sampling", "full").Settings(),
        training=Training(),
        initial=None,
        variant=variant,
    )


class _Resolved(NamedTuple):
    """Checked settings, and a word of the variant for each that the study has changed."""

    settings: Any
    words: list[str]


@dataclass(frozen=True)
class _CellReader:
    """Reads the cells of the grid at `place` for one problem."""

    document: Document
    place: KeyPath
    grid: Grid
    problem: Problem

    def automatic(self, model_number: int) -> Iterator[Configuration]:
        """The members of `auto` for the problem's task, and their ensemble."""
        task = self.problem.task_name
        members = members_for(task)
        if not members:
            problem = f"`auto` does not serve the task {task}. Name the models."
            self.document.refuse((*self.place, "models"), problem)
        for member in members:
            entry = {"name": member.name, "recipe": member.recipe}
            yield replace(self.configuration(entry, model_number, 0), member=member)
        yield self.configuration(
            "reranker" if self.problem.task.lookup() else "ensemble", model_number, 0
        )

    def configuration(self, entry: object, model_number: int, sampler_number: int) -> Configuration:
        at_model = (*self.place, "models", model_number)
        families = model_families()
        name, keys = self.document.name_and_keys(at_model, "model", entry, families)
        recipe = Preset()
        words = []
        if "recipe" in keys:
            known = recipes(name)
            chosen = self.document.choose(
                (*at_model, "recipe"), "recipe", keys.pop("recipe"), known
            )
            recipe = known[chosen]
            words.append(spelled("recipe", chosen))

        schema = load(FAMILIES[families[name]], name).Settings
        is_network = issubclass(schema, ModelSettings)
        task = self.problem.task.preset() or self.problem.task_name
        of_task = defaults().tasks.get(task, Preset()) if is_network else Preset()
        further = of_task.separable if is_network and schema.separable else {}
        preset = of_task.model | further | recipe.model
        model = self._resolve(schema, preset, keys, at_model)
        words += model.words
        # A classical model ignores these two, but a mistake in them is still reported.
        sampler_name, sampler = self._sampler(model.settings, sampler_number)
        training = self._training(name, of_task, recipe)
        if not is_network:
            return classical_configuration(self.problem, name, model.settings, " ".join(words))

        training_settings, initial_digest = self._with_initial_located(training.settings)
        return Configuration(
            problem=self.problem,
            family=families[name],
            model_name=name,
            model=model.settings,
            sampler_name=sampler_name,
            sampler=sampler.settings,
            training=training_settings,
            initial=initial_digest,
            variant=" ".join(words + sampler.words + training.words),
        )

    def _sampler(self, model: EstimatorSettings, number: int) -> tuple[str, _Resolved]:
        place = (*self.place, "samplers", number)
        default = model.sampler or self.problem.task.sampler
        entry = self.grid.samplers[number] if self.grid.samplers else default
        name, keys = self.document.name_and_keys(place, "sampler", entry, available("sampling"))
        schema: type[SamplerSettings] = load("sampling", name).Settings
        return name, self._resolve(schema, {}, keys, place)

    def _training(self, model_name: str, of_task: Preset, recipe: Preset) -> _Resolved:
        preset = of_task.training | defaults().models.get(model_name, {})
        preset |= recipe.training | recipe.datasets.get(self.problem.source, {})
        return self._resolve(Training, preset, self.grid.training, (*self.place, "training"))

    def _with_initial_located(self, training: Training) -> tuple[Training, str | None]:
        """The settings with a path to `initial` that jobs can open, and that file's sha256."""
        if not training.initial:
            return training, None
        place = (*self.place, "training", "initial")
        path, digest = located_file(self.document, place, training.initial)
        return training.model_copy(update={"initial": path}), digest

    def _resolve(
        self, schema: type[Strict], preset: dict[str, Any], keys: dict[str, Any], place: KeyPath
    ) -> _Resolved:
        """The study's `keys`, which stand at `place`, laid over `preset`."""
        settings = self.document.validate(schema, preset | keys, place)
        before = schema.model_validate(preset).model_dump()
        after = settings.model_dump()
        words = [spelled(key, value) for key, value in after.items() if value != before[key]]
        return _Resolved(settings, words)
