"""The search spaces of `search` and `tune`."""

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from ..settings.goal import Goal
from ..settings.training import Training
from .configuration import Configuration, Space, variant_label
from .study_file import Search

SEARCHED = ("width", "depth", "activation")
TUNED = {
    "learning_rate": [0.001, 0.003, 0.01, 0.03],
    "weight_decay": [0.0, 5e-5, 5e-4, 5e-3],
    "dropout": [0.0, 0.2, 0.5, 0.7],
}

# The values that each hyperparameter may take, and one value for each.
Axes = Mapping[str, Sequence[Any]]
Point = dict[str, Any]


def with_search(search: Search, bases: Sequence[Configuration]) -> Configuration | None:
    """Return the configuration that stands for a search, or None if it has no valid candidate.

    `bases` pairs each model with each sampler, on one data set.
    """
    goal = Goal(**search.model_dump(include=set(Goal.model_fields)))
    variant = variant_label("search", goal.model_dump(exclude_defaults=True))
    return _with_space(goal, bases, {key: getattr(search, key) for key in SEARCHED}, variant)


def with_tuning(base: Configuration, trials: int, fixed: Collection[str]) -> Configuration:
    """Return `base` with a search space over the keys of `TUNED` that are not `fixed`.

    Each axis also has the value of `base`, so that the tuning starts from there.
    """
    start = vars(base.model) | vars(base.training)
    axes = {key: sorted({*values, start[key]}) for key, values in TUNED.items() if key not in fixed}
    variant = variant_label(base.variant, {"tune": trials})
    return _with_space(Goal(trials=trials, repeats=0), [base], axes, variant) or base


def _with_space(
    goal: Goal, bases: Sequence[Configuration], axes: Axes, variant: str
) -> Configuration | None:
    """Return the first candidate, with all candidates as its space. None if there is none."""
    space = Space(goal, [], [])
    for base in bases:
        method = {
            "model": f"{base.model_name} {base.model.model_dump(exclude_defaults=True)}",
            "sampler": f"{base.sampler_name} {base.sampler.model_dump(exclude_defaults=True)}",
        }
        for candidate, point in _candidates(base, axes):
            space.candidates.append(candidate)
            space.points.append(method | point)
    return replace(space.candidates[0], variant=variant, space=space) if space.points else None


def _candidates(base: Configuration, axes: Axes) -> Iterator[tuple[Configuration, Point]]:
    """Yield each valid point of the grid with its configuration, the nearest to `base` first."""
    start = vars(base.model) | vars(base.training)
    distinct = [dict.fromkeys(values) for values in axes.values()]
    points = [dict(zip(axes, values, strict=True)) for values in itertools.product(*distinct)]
    for point in sorted(points, key=lambda point: sum(point[key] != start[key] for key in axes)):
        changes = {key: value for key, value in point.items() if value != start[key]}
        training_keys = {key: changes[key] for key in changes if key in Training.model_fields}
        model_keys = {key: changes[key] for key in changes if key not in training_keys}
        try:
            model = type(base.model)(**vars(base.model) | model_keys)
        except ValidationError:  # such as a width that is not divisible by the number of heads
            continue
        training = base.training.model_copy(update=training_keys)
        variant = variant_label(base.variant, changes)
        candidate = replace(base, model=model, training=training, variant=variant)
        if not candidate.incompatibility():
            yield candidate, point
