"""Training jobs and their trials, in this process."""

import numpy as np
import torch
from support.studies import jobs_of, plan_of, run_plan, write_study

from graphmill.estimators.base import Context
from graphmill.estimators.trial import Trial

BEFORE_TRAINING = ("ingest", "split", "cluster", "hag", "precompute")


def training_job(**keys):
    """The one training job of a study, with its inputs made."""
    (job,) = jobs_of(run_plan(plan_of(write_study(**keys)), *BEFORE_TRAINING), "train")
    return job


def trial(job, seed=0, device="cpu", **context):
    return Trial(job.inputs, job.settings, Context(seed, torch.device(device), **context))


def trainer_of(trial):
    return trial.estimator.trainer(trial.training_task, trial.evaluation_view)


def fitted_outputs(trial, view, nodes):
    trial.fit()
    return trial.estimator.predict(trial.view(view), nodes)


def same_weights(a, b):
    return all(np.array_equal(a.weights[name], b.weights[name]) for name in a.weights)


def same_run(a, b):
    same_curves = all(np.array_equal(a.curves[n], b.curves[n]) for n in a.curves if n != "seconds")
    same_metrics = all(
        getattr(a.metadata, key) == getattr(b.metadata, key)
        for key in ("validation", "test", "kept_epoch")
    )
    return same_curves and same_metrics and same_weights(a, b)
