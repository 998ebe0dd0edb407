"""Hyperparameter search: choosing the next candidate to train, and the winner.

Both depend only on the trials so far, so a search resumes exactly from its stored trials.
"""

from collections.abc import Sequence
from math import inf
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution

from ..settings.method import Goal

FINALISTS = 3
RANDOM_TRIALS = 6

Point = dict[str, Any]


class TrialResult(NamedTuple):
    """One training run of a candidate. `metric_value` is None if it diverged."""

    candidate: int
    repeat: int
    metric_value: float | None
    inference_seconds: float
    seconds: float


class CandidateSummary(NamedTuple):
    """A candidate's aggregate result. `shortfall` is its violation of the goal's constraint."""

    candidate: int
    metric_value: float | None
    inference_seconds: float
    shortfall: float


def ranked_candidates(goal: Goal, trials: Sequence[TrialResult]) -> list[CandidateSummary]:
    """Rank the candidates from best to worst. A tie goes to the one that was tried first."""
    summaries = []
    for candidate in dict.fromkeys(trial.candidate for trial in trials):
        repeats = [trial for trial in trials if trial.candidate == candidate]
        metric_values = [trial.metric_value for trial in repeats if trial.metric_value is not None]
        latency = min(trial.inference_seconds for trial in repeats)
        if len(metric_values) < len(repeats):
            summaries.append(CandidateSummary(candidate, None, latency, inf))
            continue
        mean = fmean(metric_values)
        deficit = 0.0 if goal.min_score is None else goal.min_score - mean
        excess = latency - (goal.max_inference_seconds or inf)
        summaries.append(CandidateSummary(candidate, mean, latency, max(0.0, deficit, excess)))
    if goal.min_score is None:
        return sorted(summaries, key=lambda s: (s.shortfall, -(s.metric_value or 0)))
    return sorted(summaries, key=lambda s: (s.shortfall, s.inference_seconds))


def winner(goal: Goal, trials: Sequence[TrialResult]) -> CandidateSummary:
    finalists = _finalists(goal, trials)
    return next(s for s in ranked_candidates(goal, trials) if s.candidate in finalists)


def next_trial(
    goal: Goal, points: list[Point], trials: Sequence[TrialResult]
) -> tuple[int, int] | None:
    """Return the next candidate and its repeat number, or None when the search is over."""
    if not trials:
        return 0, 0
    finalists = _finalists(goal, trials)
    first_trials = [t for t in trials if not t.repeat]
    seconds = sum(t.seconds * (1 + goal.repeats * (t.candidate in finalists)) for t in first_trials)
    if len(first_trials) < min(goal.trials, len(points)) and seconds < (goal.budget_seconds or inf):
        return _suggest(goal, points, first_trials), 0
    queue = [(candidate, 1 + repeat) for repeat in range(goal.repeats) for candidate in finalists]
    return next(iter(queue[len(trials) - len(first_trials) :]), None)


def _finalists(goal: Goal, trials: Sequence[TrialResult]) -> list[int]:
    """Return the candidates to repeat: the best after one seed, and the default (candidate 0)."""
    summaries = ranked_candidates(goal, [trial for trial in trials if not trial.repeat])
    return list(dict.fromkeys([*(summary.candidate for summary in summaries[:FINALISTS]), 0]))


def _suggest(goal: Goal, points: list[Point], trials: Sequence[TrialResult]) -> int:
    """Return the untried candidate nearest to the tree-structured Parzen estimator's proposal."""
    values = {axis: sorted({point[axis] for point in points}) for axis in points[0]}
    indices = np.array([[values[axis].index(point[axis]) for axis in values] for point in points])
    axes = {axis: _distribution(choices) for axis, choices in values.items()}
    is_categorical = [isinstance(axis, CategoricalDistribution) for axis in axes.values()]
    rng = np.random.default_rng([goal.seed, len(trials)])
    seed = int(rng.integers(2**31))
    # Optuna would announce each new study.
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=seed)
    study = optuna.create_study(sampler=sampler)
    optuna.logging.set_verbosity(verbosity)
    # TPE uses only the order of its trials, so ranks can express any goal.
    ranks = {s.candidate: rank for rank, s in enumerate(ranked_candidates(goal, trials))}
    for trial in trials:
        params = dict(zip(axes, indices[trial.candidate].tolist(), strict=True))
        value = ranks[trial.candidate]
        study.add_trial(optuna.trial.create_trial(params=params, distributions=axes, value=value))
    suggestion = study.ask(axes).params
    offsets = np.abs(indices - [suggestion[axis] for axis in axes])
    tie_breakers = rng.random(len(points))
    distances = np.where(is_categorical, 2 * (offsets > 0), offsets).sum(1) + tie_breakers
    distances[list(ranks)] = inf
    return int(distances.argmin())


def _distribution(choices: list[Any]) -> BaseDistribution:
    """Return a distribution over indices of `choices`: ordinal for numbers, else categorical."""
    if isinstance(choices[0], str):
        return CategoricalDistribution(range(len(choices)))
    return IntDistribution(0, len(choices) - 1)
