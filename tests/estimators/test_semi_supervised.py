"""ManiReg, SemiEmb and Planetoid."""

import numpy as np
import pytest
import torch
from support.graphs import assert_same_function, dense, random_adjacency, view_of
from support.studies import SMALL
from support.trials import same_run, training_job, trial

from graphmill.estimators.baselines.semi_supervised import roughness
from graphmill.graph.record import Role

pytestmark = pytest.mark.usefixtures("folder")
# So many noisy columns and so few labels that the labels alone cannot tell which matter.
FEW_LABELS = {
    "from": "generated",
    "options": {
        "nodes": 900,
        "classes": 3,
        "features": 30,
        "signal": 2,
        "mixing": 0.01,
        "community_size": 300,
    },
    "split": {"train": 4, "validation": 20},
}
METHODS = ["manireg", "semiemb", "planetoid", {"name": "planetoid", "inductive": True}]


def job_of(model, dataset=SMALL, **keys):
    model = {"name": model} if isinstance(model, str) else model
    return training_job(models=[model | keys], dataset=dataset)


@pytest.mark.parametrize("weighted", [False, True])
def test_roughness_is_the_laplacians_quadratic_form(weighted):
    edges = random_adjacency(weighted=weighted)
    a = dense(edges)

    def reference(z):
        return 2 * (z * ((a.sum(1).diag() - a) @ z)).sum() / a.sum()

    assert_same_function(lambda z: roughness(z, view_of(edges)), reference, [torch.randn(40, 3)])


@pytest.mark.parametrize(
    ("model", "without"),
    [
        ("manireg", {"smoothness": 0}),
        ("semiemb", {"strength": 0}),
        ("planetoid", {"pretraining": 0}),
        ({"name": "planetoid", "inductive": True}, {"pretraining": 0}),
    ],
    ids=str,
)
@pytest.mark.slow
def test_the_graph_in_the_loss_makes_up_for_missing_labels(model, without):
    blind = trial(job_of(model, FEW_LABELS, **without)).run().metadata.test
    assert trial(job_of(model, FEW_LABELS)).run().metadata.test > blind + 0.03


def test_planetoid_gives_a_hidden_node_the_vector_of_its_neighbours():
    noise = {"signal": 0, "mixing": 0.01, "community_size": 100}
    dataset = SMALL | {"options": SMALL["options"] | noise, "inductive": True}
    assert trial(job_of("planetoid", dataset)).run().metadata.test > 0.85


@pytest.mark.parametrize("model", METHODS, ids=str)
def test_a_seed_repeats_and_keeps_its_best_epoch(model):
    job = job_of(model, epochs=15)
    ours = trial(job)
    run = ours.run()
    assert same_run(run, trial(job).run())
    assert not same_run(run, trial(job, seed=1).run())
    nodes = ours.task.nodes(Role.VALIDATION)
    _, metric_value = ours.task.validate(ours.estimator.predict(ours.evaluation_view, nodes))
    assert metric_value == np.max(run.curves["validation_score"])
    assert ours.refit(n_epochs=3)


@pytest.mark.parametrize("model", METHODS, ids=str)
def test_training_stops_after_one_epoch_once_the_time_is_up(model):
    assert trial(job_of(model, epochs=15), deadline=0).run().metadata.epochs == 1
