"""What a HAG saves of a whole epoch, with its validation: the second part of `make bench-hag`.

Each configuration with a HAG in the study `hag` takes turns, epoch by epoch, with its plain twin.
"""

import sys
import time
from statistics import median
from typing import Any, cast

import numba
import pyarrow as pa
import torch

from graphmill.estimators.base import Context
from graphmill.estimators.network import NetworkEstimator
from graphmill.estimators.trial import Trial
from graphmill.io.writing import write_csv
from graphmill.settings.method import NamedSettings, TrialSettings
from graphmill.study.default_run import select_studies
from graphmill.study.job import Job
from graphmill.study.plan import Plan
from graphmill.training.trainer import Trainer

SECONDS = 3
FEWEST_EPOCHS = 5
PLAIN = {"sampler": NamedSettings(name="full", settings={})}


def trainer_of(job: Job, settings: TrialSettings) -> Trainer:
    trial = Trial(job.inputs, settings, Context())
    estimator = cast(NetworkEstimator, trial.estimator)
    return estimator.trainer(trial.training_task, trial.evaluation_view)


def measure(job: Job) -> dict[str, Any]:
    trainers = trainer_of(job, job.settings.model_copy(update=PLAIN)), trainer_of(job, job.settings)
    times: tuple[list[float], ...] = ([], [])
    while len(times[0]) < FEWEST_EPOCHS or sum(times[0][1:]) < SECONDS:
        losses = []
        number = 1 + len(times[0])
        for trainer, spent in zip(trainers, times, strict=True):
            torch.manual_seed(number)  # for the same dropout on both sides
            start = time.perf_counter()
            losses.append(trainer.epoch(number).validation_loss)
            spent.append(time.perf_counter() - start)
        # Later on, rounding takes two runs apart.
        if number <= FEWEST_EPOCHS:
            torch.testing.assert_close(*losses, rtol=1e-2, atol=0)
    plain_ms, hag_ms = (1000 * median(spent) for spent in times)
    return {"plain_ms": plain_ms, "hag_ms": hag_ms, "faster": plain_ms / hag_ms}


def main(threads: int = 1) -> None:
    numba.set_num_threads(threads)
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    rows = []
    for job in Plan(select_studies("hag")).jobs.values():
        if job.stage == "train" and job.settings.sampler.name == "hag":
            row = {
                "dataset": job.output.split("/")[2].rpartition("-")[0],
                "model": job.settings.model.name,
                "capacity": str(job.settings.sampler.settings["capacity"]),
                "threads": threads,
            }
            rows.append(row | measure(job))
            print(*(f"{v:.3g}" if isinstance(v, float) else v for v in rows[-1].values()))
    write_csv("reports/benchmarks/hag-epochs.csv", pa.Table.from_pylist(rows))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
