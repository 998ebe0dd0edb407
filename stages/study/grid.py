"""Expansion of an experiment's data sets, models and samplers into one configuration per cell.

A setting comes from the study, or else from the recipe, the model's defaults, the task's defaults
and the settings class, in that order.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from ..datasets.catalogue import catalogue
from ..settings.model import EstimatorSettings, ModelSettings
from ..settings.registry import FAMILIES, available, load, model_families
from ..settings.training import Training
from .compatibility import missing_task_key
from .configuration import Configuration, variant_label
from .document import Document, KeyPath, Model
from .portfolio import AUTO, members_for
from .presets import Preset, defaults, recipes
from .problem import Problem, load_problem
from .study_file import Experiment, Grid
from .user_files import locate_file


def cells(
    document: Document, where: KeyPath, grid: Grid, defined: dict[str, Problem]
) -> Iterator[tuple[Configuration, set[str]]]:
    """Yield each model with each sampler on each data set, and the keys that the study sets for it.

    `defined` has the study's own `datasets`. Any other name is looked up in the catalogue.
    """
    names = [*defined, *catalogue()]
    problems = []
    for number, name in enumerate(grid.datasets):
        document.choose((*where, "datasets", number), "data set", name, names)
        problems.append(defined.get(name) or load_problem(document, name, {"from": name}))
    samplers = range(len(grid.samplers) if grid.samplers else 1)
    for problem, model, sampler in itertools.product(problems, range(len(grid.models)), samplers):
        entry = grid.models[model]
        explicit_keys = {*grid.training, *(entry if isinstance(entry, dict) else ())}
        cell = _Cell(document, where, grid, problem, model, sampler)
        is_auto = entry == AUTO and isinstance(grid, Experiment)
        for configuration in cell.auto_configurations() if is_auto else [cell.configuration(entry)]:
            yield configuration, explicit_keys


def classical_configuration(
    problem: Problem, name: str, model: EstimatorSettings, variant: str = ""
) -> Configuration:
    """Configure a model that is not a network. Its sampler and training are unused defaults."""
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


@dataclass(frozen=True)
class _Cell:
    """One problem, model and sampler of the grid that is at `where` in the study."""

    document: Document
    where: KeyPath
    grid: Grid
    problem: Problem
    model_index: int
    sampler_index: int

    def auto_configurations(self) -> Iterator[Configuration]:
        """Yield the members of `auto` for the problem's task, and then their ensemble."""
        task = self.problem.task_name
        if not (members := members_for(task)):
            message = f"`auto` does not serve the task {task}. Name the models."
            self.document.refuse((*self.where, "models"), message)
        ensemble = self.configuration("reranker" if self.problem.task.ranks else "ensemble")
        if key := missing_task_key(ensemble.model, self.problem.task):
            self.document.refuse(
                (*self.where, "models"),
                f"`auto` needs `{key}`. Under `datasets`, give '{self.problem.name}' "
                f"`task: {{name: {task}, {key}}}`.",
            )
        for member in members:
            entry = {"name": member.name, "recipe": member.recipe}
            yield replace(self.configuration(entry), member=member)
        yield ensemble

    def configuration(self, entry: object) -> Configuration:
        """Resolve an entry of `models`, with this cell's sampler and the grid's `training`."""
        document, problem = self.document, self.problem
        at_model = (*self.where, "models", self.model_index)
        families = model_families()
        name, keys = document.name_and_keys(at_model, "model", entry, families)
        recipe = Preset()
        model_changes: dict[str, Any] = {}
        if "recipe" in keys:
            choice = keys.pop("recipe")
            recipe_name = document.choose((*at_model, "recipe"), "recipe", choice, recipes(name))
            recipe = recipes(name)[recipe_name]
            model_changes["recipe"] = recipe_name

        model_class = load(FAMILIES[families[name]], name).Settings
        is_network = issubclass(model_class, ModelSettings)
        task = problem.task.preset() or problem.task_name
        task_preset = defaults().tasks.get(task, Preset()) if is_network else Preset()
        per_relation = task_preset.separable if is_network and model_class.separable else {}
        preset = task_preset.model | per_relation | recipe.model
        model, changes = self._override(model_class, preset, keys, at_model)
        model_changes |= changes

        # Only a network uses the sampler and the training, but they are always validated.
        at_sampler = (*self.where, "samplers", self.sampler_index)
        samplers = self.grid.samplers
        entry = samplers[self.sampler_index] if samplers else model.sampler or problem.task.sampler
        sampler_name, keys = document.name_and_keys(
            at_sampler, "sampler", entry, available("sampling")
        )
        sampler_class = load("sampling", sampler_name).Settings
        sampler, sampler_changes = self._override(sampler_class, {}, keys, at_sampler)

        at_training = (*self.where, "training")
        preset = task_preset.training | defaults().models.get(name, {})
        preset |= recipe.training | recipe.datasets.get(problem.source, {})
        training, changes = self._override(Training, preset, self.grid.training, at_training)
        if not is_network:
            return classical_configuration(problem, name, model, variant_label("", model_changes))

        initial = None
        if training.initial:
            path, initial = locate_file(document, (*at_training, "initial"), training.initial)
            training = training.model_copy(update={"initial": path})
        return Configuration(
            problem=problem,
            family=families[name],
            model_name=name,
            model=model,
            sampler_name=sampler_name,
            sampler=sampler,
            training=training,
            initial=initial,
            variant=variant_label("", model_changes, sampler_changes, changes),
        )

    def _override(
        self, model: type[Model], preset: dict[str, Any], keys: dict[str, Any], where: KeyPath
    ) -> tuple[Model, dict[str, Any]]:
        """Return `preset` overridden by the study's `keys`, and the values that this changed."""
        settings = self.document.validate(model, preset | keys, where)
        before = model.model_validate(preset).model_dump()
        after = settings.model_dump()
        return settings, {key: value for key, value in after.items() if value != before[key]}
