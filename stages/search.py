"""Stage: search hyperparameters on one split, by validation metric alone (after Yoon et al. 2020).

The trials so far are stored after each one, and an interrupted job resumes from them.
"""

from contextlib import suppress
from pathlib import Path

import numpy as np

from .errors import GraphmillError
from .estimators.base import Context
from .estimators.trial import Trial
from .logs import get_logger
from .ops.stopwatch import stopwatch
from .storage.artifact import Artifact, write_artifact
from .storage.runs import SearchResult, SearchTrial
from .storage.splits import read_split_metadata
from .study.job import Job
from .study.job_settings import SearchSettings
from .training.devices import choose_device
from .training.search import TrialResult, next_trial, ranked_candidates, winner

# These seeds differ from the leaderboard's, so a lucky seed cannot inflate the metric there.
FIRST_SEED = 1_000_000
N_TIMINGS = 3

log = get_logger(__name__)


def run(job: Job[SearchSettings]) -> None:
    goal = job.settings.goal
    candidates = job.settings.candidates
    checkpoint = Path(job.output).with_suffix(".part.h5")
    provenance = job.provenance()
    trials = []
    with suppress(GraphmillError):
        if (artifact := Artifact(checkpoint, "trials")).provenance == provenance:
            trials = [TrialResult(*trial) for trial in artifact.metadata["trials"]]
            log.info("resuming after %d trials", len(trials))
    while proposal := next_trial(goal, job.settings.points, trials):
        trials.append(_run_trial(job, *proposal))
        write_artifact(checkpoint, "trials", {}, {"trials": trials}, provenance)
        info = candidates[proposal[0]].shown
        label = f"{info.model}, {info.sampler} {info.variant}".strip()
        outcome = (
            "diverged"
            if trials[-1].metric_value is None
            else f"validation {trials[-1].metric_value:.4f}"
        )
        log.info("trial %d: %s: %s", len(trials), label, outcome)
    if (best := winner(goal, trials)).shortfall:
        log.warning("no candidate that was tried meets the goal, so the closest one is chosen")
    summaries = [
        SearchTrial(
            **dict(candidates[summary.candidate].shown),
            metric_value=summary.metric_value,
            inference_seconds=summary.inference_seconds,
            is_winner=summary == best,
        )
        for summary in ranked_candidates(goal, trials)
    ]
    search = SearchResult(
        settings=candidates[best.candidate].settings.model_dump(mode="json"),
        chosen=candidates[best.candidate].shown,
        goal=goal,
        meets_goal=not best.shortfall,
        trials=summaries,
        seconds=sum(trial.seconds for trial in trials),
    )
    metadata = search.model_dump(mode="json", by_alias=True)
    write_artifact(job.output, "search", {}, metadata, provenance)
    checkpoint.unlink()


def _run_trial(job: Job[SearchSettings], candidate: int, repeat: int) -> TrialResult:
    """Train a candidate without reading test labels. Its metric is None if it diverged."""
    n_splits = len(read_split_metadata(job.inputs["split"]).views)
    seed = job.settings.split + n_splits * (FIRST_SEED + repeat)
    settings = job.settings.with_method(job.settings.candidates[candidate].settings)
    with stopwatch() as watch:
        trial = Trial(job.inputs, settings, Context(seed, choose_device(job.settings.device)))
        value = trial.fit().selected_metric_value
        return TrialResult(candidate, repeat, value, _inference_seconds(trial), watch.seconds)


def _inference_seconds(trial: Trial) -> float:
    """Time a prediction for the whole graph, with the preprocessing that a new graph would need."""
    view = trial.evaluation_view
    seconds = []
    for _ in range(N_TIMINGS):
        with stopwatch() as watch:
            trial.estimator.predict(view, np.arange(view.edges.n_nodes)).vectors.cpu()
            seconds.append(watch.seconds)
    transforms = [transform for transform in trial.transforms().values() if transform.per_view]
    steps = (trial.preprocessing(transform, trial.evaluation_view_name) for transform in transforms)
    return min(seconds) + sum(step.seconds for step in steps)
