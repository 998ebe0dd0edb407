"""The configurations among which a search chooses."""

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from ..settings.goal import Goal
from ..settings.training import Training
from .configuration import Configuration, Space, spelled
from .schema import Search

SEARCHED = ("width", "depth", "activation")
TUNED = {
    "learning_rate": [0.001, 0.003, 0.01, 0.03],
    "weight_decay": [0.0, 5e-5, 5e-4, 5e-3],
    "dropout": [0.0, 0.2, 0.5, 0.7],
}

# The values that each setting may take, and one choice of them.
Axes = Mapping[str, Sequence[Any]]
Point = dict[str, Any]


def searched(search: Search, bases: Sequence[Configuration]) -> Configuration | None:
    """The configuration that stands for a search, or None if no design in it is valid.

    `bases` pairs each model with each sampler, on one data set.
    """
    goal = Goal(**search.model_dump(include=set(Goal.model_fields)))
    variant = _extended("search", goal.model_dump(exclude_defaults=True))
    axes = {key: getattr(search, key) for key in SEARCHED}
    return _with_space(goal, bases, axes, variant)


def tuned(base: Configuration, trials: int, fixed: Collection[str]) -> Configuration:
    """`base`, with a space over those keys of `TUNED` that are not `fixed`.

    Each axis also holds the value that `base` has, so that the tuning starts from `base`.
    """
    start = _settings(base)
    axes = {key: sorted({*values, start[key]}) for key, values in TUNED.items() if key not in fixed}
    variant = _extended(base.variant, {"tune": trials})
    return _with_space(Goal(trials=trials, repeats=0), [base], axes, variant) or base


def _with_space(
    goal: Goal, bases: Sequence[Configuration], axes: Axes, variant: str
) -> Configuration | None:
    """The first candidate, with all of them as its space. None if there is none."""
    candidates = []
    points = []
    for base in bases:
        method = {
            "model": f"{base.model_name} {base.model.model_dump(exclude_defaults=True)}",
            "sampler": f"{base.sampler_name} {base.sampler.model_dump(exclude_defaults=True)}",
        }
        for candidate, point in _candidates(base, axes):
            candidates.append(candidate)
            points.append(method | point)
    if not candidates:
        return None
    return replace(candidates[0], variant=variant, space=Space(goal, candidates, points))


def _candidates(base: Configuration, axes: Axes) -> Iterator[tuple[Configuration, Point]]:
    """Each valid point of the grid with its configuration, the nearest to `base` first."""
    start = _settings(base)

    def changes(point: Point) -> Point:
        return {key: value for key, value in point.items() if value != start[key]}

    distinct = [dict.fromkeys(values) for values in axes.values()]
    points = [dict(zip(axes, values, strict=True)) for values in itertools.product(*distinct)]
    for point in sorted(points, key=lambda point: len(changes(point))):
        try:
            candidate = _changed(base, changes(point))
        except ValidationError:  # such as a width that a model's heads cannot share
            continue
        if not candidate.incompatibility():
            yield candidate, point


def _changed(base: Configuration, changes: Point) -> Configuration:
    """`base` with other values for some keys of its model and its training."""
    of_training = {key: value for key, value in changes.items() if key in Training.model_fields}
    of_model = {key: value for key, value in changes.items() if key not in of_training}
    return replace(
        base,
        model=type(base.model)(**vars(base.model) | of_model),
        training=base.training.model_copy(update=of_training),
        variant=_extended(base.variant, changes),
    )


def _extended(variant: str, settings: Mapping[str, Any]) -> str:
    """The variant, with a word for each of these settings."""
    words = [spelled(key, value) for key, value in settings.items()]
    return " ".join([variant, *words]).strip()


def _settings(configuration: Configuration) -> dict[str, Any]:
    return vars(configuration.model) | vars(configuration.training)
