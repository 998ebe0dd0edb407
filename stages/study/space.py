"""The configurations among which a search chooses."""

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from graphmill.settings.goal import Goal
from graphmill.settings.training import Training
from graphmill.study.configuration import Configuration, Space, spelled
from graphmill.study.schema import Search

SEARCHED = ("width", "depth", "activation")
TUNED = {
    "learning_rate": [0.001, 0.003, 0.01, 0.03],
    "weight_decay": [0.0, 5e-5, 5e-4, 5e-3],
    "dropout": [0.0, 0.2, 0.5, 0.7],
}

Axes = Mapping[str, Sequence[Any]]


def searched(entry: Search, bases: Sequence[Configuration]) -> Configuration | None:
    """`bases` pairs each model with each sampler. None if no point is a valid configuration."""
    goal = Goal(**entry.model_dump(include=set(Goal.model_fields)))
    own = goal.model_dump(exclude_defaults=True)
    variant = " ".join(["search", *itertools.starmap(spelled, own.items())])
    return _spanning(goal, bases, {key: getattr(entry, key) for key in SEARCHED}, variant)


def tuned(base: Configuration, trials: int, fixed: Collection[str]) -> Configuration:
    """The grid is widened to hold the configuration's own values, so that it starts from them."""
    own = _settings(base)
    axes = {key: sorted({*grid, own[key]}) for key, grid in TUNED.items() if key not in fixed}
    variant = f"{base.variant} {spelled('tune', trials)}".lstrip()
    return _spanning(Goal(trials=trials, repeats=0), [base], axes, variant) or base


def _spanning(
    goal: Goal, bases: Sequence[Configuration], axes: Axes, variant: str
) -> Configuration | None:
    candidates, points = [], []
    for base in bases:
        method = {
            "model": f"{base.model_name} {base.model.model_dump(exclude_defaults=True)}",
            "sampler": f"{base.sampler_name} {base.sampler.model_dump(exclude_defaults=True)}",
        }
        for candidate, point in _varied(base, axes):
            candidates.append(candidate)
            points.append(method | point)
    if not candidates:
        return None
    return replace(candidates[0], variant=variant, space=Space(goal, candidates, points))


def _varied(base: Configuration, axes: Axes) -> Iterator[tuple[Configuration, dict[str, Any]]]:
    """The valid points of the grid, from the one that is most like `base`."""
    own, grid = _settings(base), itertools.product(*map(dict.fromkeys, axes.values()))
    points = [dict(zip(axes, values, strict=True)) for values in grid]
    for point in sorted(points, key=lambda point: sum(own[key] != point[key] for key in point)):
        changed = {key: value for key, value in point.items() if value != own[key]}
        of_training = {key: changed[key] for key in changed.keys() & Training.model_fields.keys()}
        of_model = {key: changed[key] for key in changed.keys() - of_training.keys()}
        with suppress(ValidationError):  # such as a width that a model's heads cannot share
            candidate = replace(
                base,
                model=type(base.model)(**vars(base.model) | of_model),
                training=base.training.model_copy(update=of_training),
                variant=" ".join(
                    [base.variant, *itertools.starmap(spelled, changed.items())]
                ).strip(),
            )
            if not candidate.incompatibility():
                yield candidate, point


def _settings(c: Configuration) -> dict[str, Any]:
    return vars(c.model) | vars(c.training)
