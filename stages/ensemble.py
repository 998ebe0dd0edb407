"""Stage: fit a weighted ensemble of a data set's runs, seed by seed, from their stored outputs."""

from dataclasses import replace

from .errors import GraphmillError
from .estimators.base import Context, FittedMember, State
from .estimators.trial import Trial, searched_settings
from .estimators.winner import ALL_DIVERGED
from .logs import get_logger
from .settings.method import TrialSettings
from .storage.runs import Run, SeedRun, member_name, read_run, write_run
from .study.job import Job
from .study.job_settings import EnsembleSettings

log = get_logger(__name__)


def run(job: Job[EnsembleSettings]) -> None:
    runs = [read_run(job.inputs[member_name(n)]) for n in range(job.settings.members)]
    seeds = [_fit_seed(job, runs, seed) for seed in range(job.settings.seeds)]
    write_run(job.output, Run(seeds, runs[0].graph_statistics, job.provenance()))


def _fit_seed(job: Job[EnsembleSettings], runs: list[Run], seed: int) -> SeedRun:
    """Fit the ensemble of one seed. The members have this seed too, and so the same split."""
    members = []
    all_metadata = []
    for index, run in enumerate(runs):
        seed_run = run.seeds[seed]
        all_metadata.append(seed_run.metadata)
        if seed_run.metadata.status == "ok":
            run_settings = TrialSettings.from_stored(run.provenance["settings"])
            settings = searched_settings(run_settings, seed_run.metadata.search)
            member = FittedMember(
                run=index,
                model=settings.model,
                sampler=settings.sampler,
                state=State(seed_run.weights, seed_run.metadata.estimator),
                outputs=seed_run.outputs,
                width=seed_run.metadata.vector_width,
                balanced=settings.training.class_weights == "balanced",
            )
            members.append(member)
    if not members:
        raise GraphmillError(ALL_DIVERGED)
    ensemble = Trial(job.inputs, job.settings, Context(seed, members=members)).run()
    log.info("seed %d: validation %.4f", seed, ensemble.validation)

    # The cost includes all candidates, since each was trained whatever its weight.
    all_metadata.append(ensemble.metadata)
    totals = {
        "train_seconds": sum(m.train_seconds for m in all_metadata),
        "cpu_seconds": sum(m.cpu_seconds for m in all_metadata),
        "peak_mb": max(m.peak_mb for m in all_metadata),
        "peak_gpu_mb": max(m.peak_gpu_mb for m in all_metadata),
        "preprocessing": [step for m in all_metadata for step in m.preprocessing],
    }
    return replace(ensemble, metadata=ensemble.metadata.model_copy(update=totals))
