"""Stage: blend the runs of a data set, seed by seed, from the outputs that they have stored."""

import logging
from dataclasses import replace

from .errors import GraphmillError
from .estimators.base import Context, Member, State
from .estimators.trial import open_trial, trial_settings
from .estimators.winner import ALL_DIVERGED
from .runner.provenance import provenance_of
from .storage.runs import Run, SeedRun, member_name, read_run, write_run
from .study.job import Job

log = logging.getLogger(__name__)


def run(job: Job) -> None:
    runs = [read_run(job.inputs[member_name(n)]) for n in range(job.settings["members"])]
    seeds = [_blend(job, runs, seed) for seed in range(job.settings["seeds"])]
    write_run(job.output, Run(seeds, runs[0].description, provenance_of(job)))


def _blend(job: Job, runs: list[Run], seed: int) -> SeedRun:
    """The members all have this seed, and so the same split."""
    members = []
    costs = []
    for number, run in enumerate(runs):
        fitted = run.seeds[seed]
        costs.append(fitted.metadata)
        if fitted.metadata.status == "ok":
            settings = trial_settings(run.provenance["settings"], fitted.metadata.search)
            member = Member(
                run=number,
                model=settings.model,
                sampler=settings.sampler,
                state=State(fitted.weights, fitted.metadata.estimator),
                outputs=fitted.outputs,
                width=fitted.metadata.vector_width,
                balanced=settings.training.class_weights == "balanced",
            )
            members.append(member)
    if not members:
        raise GraphmillError(ALL_DIVERGED)
    blended = open_trial(job.inputs, job.settings, Context(seed, members=members)).run()
    log.info("seed %d: validation %.4f", seed, blended.validation)

    # All candidates had to be trained, whatever weight they then got.
    costs.append(blended.metadata)
    totals = {
        "train_seconds": sum(cost.train_seconds for cost in costs),
        "cpu_seconds": sum(cost.cpu_seconds for cost in costs),
        "peak_mb": max(cost.peak_mb for cost in costs),
        "peak_gpu_mb": max(cost.peak_gpu_mb for cost in costs),
        "preprocessing": [step for cost in costs for step in cost.preprocessing],
    }
    return replace(blended, metadata=blended.metadata.model_copy(update=totals))
