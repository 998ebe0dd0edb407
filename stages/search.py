"""Stage: search hyperparameters on one split, by validation score alone (after Yoon et al. 2020).

The trials so far are stored after each one, and an interrupted job resumes from them.
"""

import logging
from contextlib import suppress
from pathlib import Path

import numpy as np

from .errors import GraphmillError
from .estimators.base import Context
from .estimators.trial import Trial
from .ops.stopwatch import stopwatch
from .storage.artifact import Artifact, write_artifact
from .storage.runs import SearchResult, SearchTrial
from .storage.splits import read_split_metadata
from .study.job import Job
from .study.job_settings import SearchSettings
from .training.devices import choose_device
from .training.search import TrialResult, next_trial, ranked_candidates, winner

# These seeds differ from the leaderboard's, so a lucky seed cannot inflate the score there.
FIRST_SEED = 1_000_000
TIMINGS = 3

log = logging.getLogger(__name__)


def run(job: Job[SearchSettings]) -> None:
    goal = job.settings.goal
    candidates = job.settings.candidates
    part = Path(job.output).with_suffix(".part.h5")
    provenance = job.provenance()
    trials = []
    with suppress(GraphmillError):
        if (stored := Artifact(part, "trials")).provenance == provenance:
            trials = [TrialResult(*trial) for trial in stored.metadata["trials"]]
            log.info("going on after %d trials", len(trials))
    while proposal := next_trial(goal, job.settings.points, trials):
        trials.append(_try(job, *proposal))
        write_artifact(part, "trials", {}, {"trials": trials}, provenance)
        shown = candidates[proposal[0]].shown
        label = f"{shown.model}, {shown.sampler} {shown.variant}".strip()
        outcome = "diverged" if trials[-1].score is None else f"validation {trials[-1].score:.4f}"
        log.info("trial %d: %s: %s", len(trials), label, outcome)
    if (best := winner(goal, trials)).shortfall:
        log.warning("no candidate that was tried meets the goal, so the closest one is chosen")
    designs = [
        SearchTrial(
            **dict(candidates[summary.candidate].shown),
            score=summary.score,
            inference_seconds=summary.inference_seconds,
            won=summary == best,
        )
        for summary in ranked_candidates(goal, trials)
    ]
    search = SearchResult(
        settings=candidates[best.candidate].settings.model_dump(mode="json"),
        chosen=candidates[best.candidate].shown,
        goal=goal,
        met=not best.shortfall,
        designs=designs,
        seconds=sum(trial.seconds for trial in trials),
    )
    write_artifact(job.output, "search", {}, search.model_dump(mode="json"), provenance)
    part.unlink()


def _try(job: Job[SearchSettings], candidate: int, repeat: int) -> TrialResult:
    """Train a candidate. No test label is read, and there is no score if it diverged."""
    splits = len(read_split_metadata(job.inputs["split"]).views)
    seed = job.settings.split + splits * (FIRST_SEED + repeat)
    settings = job.settings.with_method(job.settings.candidates[candidate].settings)
    with stopwatch() as watch:
        trial = Trial(job.inputs, settings, Context(seed, choose_device(job.settings.device)))
        score = trial.fit().selected_score
        return TrialResult(candidate, repeat, score, _inference_seconds(trial), watch.seconds)


def _inference_seconds(trial: Trial) -> float:
    """Time a prediction for the whole graph, with the preprocessing that a new graph would need."""
    view = trial.evaluation_view
    seconds = []
    for _ in range(TIMINGS):
        with stopwatch() as watch:
            trial.estimator.predict(view, np.arange(view.edges.node_count)).vectors.cpu()
            seconds.append(watch.seconds)
    per_view = [transform for transform in trial.transforms().values() if transform.per_view]
    steps = (trial.preprocessing(transform, trial.evaluation_view_name) for transform in per_view)
    return min(seconds) + sum(step.seconds for step in steps)
