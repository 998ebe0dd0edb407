"""An estimator that is used again and again predicts as a fresh one does."""

import gc
import weakref
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
from support.studies import jobs_of, plan_of, run_plan, write_study
from support.tables import own_dataset, shop

from graphmill.estimators.base import Context, State
from graphmill.estimators.registry import build_estimator
from graphmill.estimators.trial import Trial
from graphmill.graph.matching import NodeMatching
from graphmill.ranking.queries import binary_matrix, node_queries
from graphmill.storage.runs import read_run

pytestmark = pytest.mark.usefixtures("folder")

TREES = {"name": "trees", "rounds": 10, "learning_rate": 0.3, "spectral": 4}
MODELS = {
    "node": [
        TREES,
        {"name": "sage", "structure": True, "spectral": 4, "piecewise": True, "labels": True},
        {"name": "gcn", "structure": True, "correct_and_smooth": True},
        {"name": "planetoid", "epochs": 2, "pretraining": 2, "embedding": 8},
        "label_propagation",
        "ensemble",
    ],
    "link": [TREES, "adamic_adar", "reranker"],
}
NODES = np.arange(200)


def fitted_trials(task):
    dataset = own_dataset(*shop(), task=task)
    study = write_study(models=MODELS[task], dataset=dataset, seeds=1, training={"epochs": 2})
    plan = run_plan(plan_of(study), "ingest", "split", "train", "ensemble")
    for job in jobs_of(plan, "train") + jobs_of(plan, "ensemble"):
        (seed,) = read_run(job.output).seeds
        state = State(seed.weights, seed.metadata.estimator)
        yield Trial(job.inputs, job.settings, Context(), state)


def with_fewer_edges(view):
    return replace(view, edges=view.edges.keep(view.edges.pairs().sum(axis=1) % 3 > 0))


def variants(view):
    """The view, and others that differ from it in the features, the edges or the ids alone."""
    other_ids = NodeMatching(view.edges, view.node_types(), np.roll(NODES, 1), len(NODES))
    changes = [{"features": view.features[NODES[::-1]]}, {"matching": other_ids}]
    return [view, *(replace(view, **change) for change in changes), with_fewer_edges(view), view]


def predict_all(estimator, view):
    outputs = estimator.predict(view, NODES)
    if outputs.scorer is None:
        return outputs.vectors.numpy()
    pairs = binary_matrix(np.column_stack([NODES, np.roll(NODES, 3)]), (len(NODES), len(NODES)))
    return outputs.scorer.scores(node_queries(NODES, len(NODES), view.edges.neighbours), pairs)


@pytest.mark.parametrize("task", MODELS)
def test_earlier_calls_change_no_prediction_and_leave_nothing_behind(task):
    trials = list(fitted_trials(task))
    assert len(trials) >= len(MODELS[task])
    for trial in trials:
        estimator, view, settings = trial.estimator, trial.evaluation_view, trial.settings
        state = deepcopy(estimator.state)
        estimator.prepare(view)
        for variant in variants(view):
            fresh = build_estimator(settings.model, settings.sampler, Context(), state)
            np.testing.assert_array_equal(
                predict_all(estimator, variant), predict_all(fresh, variant)
            )
        np.testing.assert_equal(vars(estimator.state), vars(state))

        new = with_fewer_edges(view)
        predict_all(estimator, new)
        edges = weakref.ref(new.edges)
        del new
        gc.collect()
        assert edges() is None, settings.model.name
