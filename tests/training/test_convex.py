"""SGC's fit by L-BFGS, against scikit-learn's solvers."""

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from support.studies import SMALL
from support.trials import trainer_of, training_job, trial

from graphmill.training import convex
from graphmill.training.convex import ConvexTrainer

pytestmark = pytest.mark.usefixtures("folder")


def job_of(model="sgc", dataset=SMALL, sampler="full", **training):
    return training_job(models=[model], samplers=[sampler], dataset=dataset, training=training)


@pytest.mark.parametrize("features", [8, 400], ids=["more rows", "more columns"])
def test_it_finds_the_optimum_of_penalised_logistic_regression(device, monkeypatch, features):
    monkeypatch.setattr(convex, "TOLERANCE", 1e-6)
    dataset = SMALL | {"options": SMALL["options"] | {"features": features}}
    ours = trial(job_of(dataset=dataset, weight_decay=0.01, keep="last", prefetch=False), 0, device)
    fit = ours.fit()
    assert len(fit.epochs) < 10

    (propagated,) = ours.evaluation_view.transformed.values()
    nodes = ours.task.seed_nodes
    x = np.c_[propagated["features"][nodes], np.ones(len(nodes))]
    reference = LogisticRegression(C=1 / (0.01 * len(x)), fit_intercept=False, tol=1e-9)
    reference.fit(x, ours.task.training_labels)
    weights = ours.estimator.state.arrays
    theta = np.r_[weights["layers.1.core.weight"], weights["layers.1.core.bias"][None]]
    np.testing.assert_allclose(theta, reference.coef_.T, atol=0.01)


@pytest.mark.parametrize(
    ("keys", "dataset", "sampler"),
    [
        ({"solver": "adam"}, SMALL, "full"),
        ({"dropout": 0.1}, SMALL, "full"),
        ({"width": 4}, SMALL, "full"),
        ({"normalisation": "batch"}, SMALL, "full"),
        ({}, SMALL | {"task": "link"}, "full"),
        ({}, SMALL, "minibatch"),
    ],
    ids=str,
)
def test_what_is_not_one_convex_problem_is_left_to_adam(keys, dataset, sampler):
    trainer = trainer_of(trial(job_of({"name": "sgc", **keys}, dataset, sampler)))
    assert not isinstance(trainer, ConvexTrainer)


def test_it_goes_on_from_its_state_bit_for_bit():
    job = job_of(weight_decay=1e-6)
    first, second = trainer_of(trial(job)), trainer_of(trial(job, seed=1))
    first.train(1)
    for name, tensor in second.state().items():
        tensor.copy_(first.state()[name])
    assert not second.converged
    assert first.train(2) == second.train(2)
    assert all(map(torch.equal, first.state().values(), second.state().values()))


def test_a_refit_may_converge_before_its_epochs_are_over():
    ours = trial(job_of())
    ours.fit()
    assert ours.refit(n_epochs=100)
