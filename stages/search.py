"""Stage: choose a design on one split, by its validation score alone (after Yoon et al. 2020).

The trials so far are stored after each one, and an interrupted job goes on from them.
"""

import logging
from contextlib import suppress
from pathlib import Path
from typing import cast

from graphmill.errors import GraphmillError
from graphmill.estimators.choice import open_trial
from graphmill.estimators.network_trial import NetworkTrial
from graphmill.ops.stopwatch import stopwatch
from graphmill.runner.provenance import provenance_of
from graphmill.settings.goal import Goal
from graphmill.storage.artifact import Artifact, Metadata, write_artifact
from graphmill.study.job import Job
from graphmill.training.search import Tried, next_trial, standings, winner

# Far from the leaderboard's seeds, so that the luck that a winner had here does not follow it.
FIRST_SEED = 1_000_000

log = logging.getLogger(__name__)


def run(job: Job) -> None:
    goal, candidates = Goal(**job.settings["goal"]), job.settings["candidates"]
    part, provenance = Path(job.output).with_suffix(".part.h5"), provenance_of(job)
    if trials := _stored_trials(part, provenance):
        log.info("going on after %d trials", len(trials))
    while wanted := next_trial(goal, job.settings["points"], trials):
        trials.append(_try(job, *wanted))
        write_artifact(part, "trials", {}, {"trials": trials}, provenance)
        shown = "{model}, {sampler} {variant}".format(**candidates[wanted[0]]["shown"]).strip()
        outcome = "diverged" if trials[-1].score is None else f"validation {trials[-1].score:.4f}"
        log.info("trial %d: %s: %s", len(trials), shown, outcome)
    if (best := winner(goal, trials)).shortfall:
        log.warning("no design that was tried meets the goal, so the closest one is taken")
    designs = [
        candidates[own.candidate]["shown"]
        | {"score": own.score, "inference_seconds": own.inference_seconds, "won": own == best}
        for own in standings(goal, trials)
    ]
    metadata = {
        "settings": candidates[best.candidate]["settings"],
        "chosen": candidates[best.candidate]["shown"],
        "goal": goal.model_dump(),
        "met": not best.shortfall,
        "designs": designs,
        "seconds": sum(trial.seconds for trial in trials),
    }
    write_artifact(job.output, "search", {}, metadata, provenance)
    part.unlink()


def _stored_trials(part: Path, provenance: Metadata) -> list[Tried]:
    with suppress(GraphmillError):
        if (stored := Artifact(part, "trials")).provenance == provenance:
            return [Tried(*trial) for trial in stored.metadata["trials"]]
    return []


def _try(job: Job, candidate: int, repeat: int) -> Tried:
    splits = len(Artifact(job.inputs["split"], "split").metadata["views"])
    seed = job.settings["split"] + splits * (FIRST_SEED + repeat)
    settings = job.settings | job.settings["candidates"][candidate]["settings"]
    with stopwatch() as watch:
        trial = cast(NetworkTrial, open_trial(job.inputs, settings, seed, settings["device"]))
        return Tried(candidate, repeat, *trial.audition(), watch.seconds)
