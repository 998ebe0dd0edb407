"""Which design a search tries next, and which one wins. Both follow from its trials alone.

So a search that is resumed from its stored trials goes on exactly as it would have.
"""

from collections.abc import Sequence
from math import inf
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution

from ..settings.goal import Goal

FINALISTS = 3
RANDOM_TRIALS = 6

Point = dict[str, Any]


class TrialResult(NamedTuple):
    """One training of a candidate. It has no score if it diverged."""

    candidate: int
    repeat: int
    score: float | None
    inference_seconds: float
    seconds: float


class Standing(NamedTuple):
    """A candidate over its trials. `shortfall` is by how much it misses the goal's limit."""

    candidate: int
    score: float | None
    inference_seconds: float
    shortfall: float


def standings(goal: Goal, trials: Sequence[TrialResult]) -> list[Standing]:
    """From the best candidate to the worst. A tie goes to the one that was tried earlier."""
    found = []
    for candidate in dict.fromkeys(trial.candidate for trial in trials):
        repeats = [trial for trial in trials if trial.candidate == candidate]
        scores = [trial.score for trial in repeats if trial.score is not None]
        seconds = min(trial.inference_seconds for trial in repeats)
        if len(scores) < len(repeats):
            found.append(Standing(candidate, None, seconds, inf))
            continue
        too_low = 0.0 if goal.min_score is None else goal.min_score - fmean(scores)
        too_slow = seconds - (goal.max_inference_seconds or inf)
        found.append(Standing(candidate, fmean(scores), seconds, max(0.0, too_low, too_slow)))
    if goal.min_score is None:
        return sorted(found, key=lambda standing: (standing.shortfall, -(standing.score or 0)))
    return sorted(found, key=lambda standing: (standing.shortfall, standing.inference_seconds))


def winner(goal: Goal, trials: Sequence[TrialResult]) -> Standing:
    """The best of the finalists."""
    finalists = _finalists(goal, trials)
    return next(standing for standing in standings(goal, trials) if standing.candidate in finalists)


def next_trial(
    goal: Goal, points: list[Point], trials: Sequence[TrialResult]
) -> tuple[int, int] | None:
    """A candidate and its repeat, or None when the search is over."""
    if not trials:
        return 0, 0
    finalists = _finalists(goal, trials)
    firsts = [t for t in trials if not t.repeat]
    spent = sum(t.seconds * (1 + goal.repeats * (t.candidate in finalists)) for t in firsts)
    if len(firsts) < min(goal.trials, len(points)) and spent < (goal.budget_seconds or inf):
        return _proposal(goal, points, firsts), 0
    finals = [(candidate, 1 + repeat) for repeat in range(goal.repeats) for candidate in finalists]
    return next(iter(finals[len(trials) - len(firsts) :]), None)


def _finalists(goal: Goal, trials: Sequence[TrialResult]) -> list[int]:
    """The candidates to train again: the best after one seed, and the default, candidate 0."""
    ranked = standings(goal, [trial for trial in trials if not trial.repeat])
    return list(dict.fromkeys([*(standing.candidate for standing in ranked[:FINALISTS]), 0]))


def _proposal(goal: Goal, points: list[Point], trials: Sequence[TrialResult]) -> int:
    """The untried candidate nearest to what a tree-structured Parzen estimator suggests."""
    values = {axis: sorted({point[axis] for point in points}) for axis in points[0]}
    places = np.array([[values[axis].index(point[axis]) for axis in values] for point in points])
    axes = {axis: _distribution(choices) for axis, choices in values.items()}
    categorical = [isinstance(axis, CategoricalDistribution) for axis in axes.values()]
    random = np.random.default_rng([goal.seed, len(trials)])
    seed = int(random.integers(2**31))
    # Optuna would announce each new study.
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(
        sampler=optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=seed)
    )
    optuna.logging.set_verbosity(verbosity)
    # The estimator reads only the order of its trials, so ranks can stand for any goal.
    ranks = {standing.candidate: rank for rank, standing in enumerate(standings(goal, trials))}
    for trial in trials:
        params = dict(zip(axes, places[trial.candidate].tolist(), strict=True))
        value = ranks[trial.candidate]
        study.add_trial(optuna.trial.create_trial(params=params, distributions=axes, value=value))
    suggested = study.ask(axes).params
    apart = np.abs(places - [suggested[axis] for axis in axes])
    distances = np.where(categorical, 2 * (apart > 0), apart).sum(1) + random.random(len(points))
    distances[list(ranks)] = inf
    return int(distances.argmin())


def _distribution(choices: list[Any]) -> BaseDistribution:
    """A distribution over positions in `choices`. Numbers have an order, and names have none."""
    if isinstance(choices[0], str):
        return CategoricalDistribution(range(len(choices)))
    return IntDistribution(0, len(choices) - 1)
