"""The task `embed`, label propagation and fine-tuning."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.semi_supervised import LabelSpreading
from support.graphs import assert_close
from support.studies import SMALL, plan_of, run_plan, write_study
from support.tables import own_dataset, shop, write
from support.trials import fitted_outputs, trainer_of
from support.typed import TYPED, same_weights, trial_of
from torch.nn.functional import normalize

import graphmill
from graphmill.errors import GraphmillError
from graphmill.ops.cpu.random import key_of
from graphmill.storage.artifact import Artifact
from graphmill.storage.graphs import read_graph, write_graph
from graphmill.tasks.embed import PROBE_PENALTY, future_metrics, linear_probe
from graphmill.tasks.objectives.classification import Multiclass

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("folder")]
EMBED, MODEL = SMALL | {"task": "embed"}, Path("reports/study/small/model.h5")


@pytest.mark.parametrize(
    ("model", "sampler"),
    [
        ("sage", "neighbor"),
        ("gcn", "cluster"),
        ({"name": "dgi", "embedding": 32}, "full"),
        ("deepwalk", "full"),
    ],
    ids=str,
)
def test_embeddings_hold_the_communities(model, sampler):
    metadata = trial_of(EMBED, model, sampler, epochs=2).run().metadata
    assert metadata.test > 0.85
    assert metadata.other_scores["nmi"] > 0.3


def test_labels_change_no_weight():
    trial = trial_of(EMBED, "sage", epochs=3, steps=3)
    before, graph = trial.run(), read_graph(trial.inputs["graph"])
    nodes = replace(graph.nodes, labels=np.roll(graph.nodes.labels, 1))
    write_graph(trial.inputs["graph"], replace(graph, node_types={"node": nodes}), {})
    Path(trial.inputs["split"]).unlink()
    after = trial_of(EMBED, "sage", epochs=3, steps=3).run()
    assert same_weights(before, after)
    assert after.metadata.test < 0.5 < before.metadata.test


def test_a_context_is_near_on_a_walk_and_its_negatives_share_its_type():
    task = trial_of(TYPED | {"task": "embed"}, "gcn", window=2).task
    label_batch, view = task.label_batch(task.seed_nodes, False, key_of(0), 1), task.input.view
    own, near, others = (label_batch.nodes[rows] for rows in label_batch.positions)
    a = view.edges.to_scipy().toarray()
    assert (a + a @ a)[own, near].all()
    assert 0.3 < a[own, near].mean() < 0.8
    assert (view.types[others] == view.types[near, None]).all()
    assert (others != near[:, None]).mean() > 0.9


def test_the_probe_is_logistic_regression():
    z, labels = torch.randn(80, 5), torch.arange(60) % 3
    z[:60, 0] += labels
    x = normalize(z - z[:60].mean(0))
    oracle = LogisticRegression(C=1 / PROBE_PENALTY, tol=1e-8).fit(x[:60], labels)
    actual = linear_probe(z, torch.arange(60), labels, Multiclass(list("abc")))
    assert_close(actual.softmax(1), oracle.predict_proba(x), 2e-3)


def test_the_future_is_foretold_by_cosines():
    angles = np.array([0, 3, 0.1, 0.2, 0.3, 0.4, 3.1])
    unit, pairs = (
        np.column_stack([np.cos(angles), np.sin(angles)]),
        np.array([[0, 2], [0, 5], [1, 6]]),
    )
    assert future_metrics("venue", unit, range(2, 7), pairs) == {"venue_recall": 0.75}
    assert future_metrics("pair", unit, range(2, 7), pairs, np.array([1, 0, 1])) == {"pair_auc": 1}


def test_label_propagation_matches_scikit_learn():
    trial = trial_of(SMALL, {"name": "label_propagation", "iterations": 200})
    a, labels = trial.view("whole").edges.to_scipy().toarray(), trial.task.labels
    oracle = LabelSpreading(lambda *_: a.astype(float), alpha=0.9, max_iter=500, tol=1e-9)
    oracle.fit(a, np.where(trial.task.roles == 1, labels, -1))
    linked = np.flatnonzero(a.any(1))
    assert_close(
        fitted_outputs(trial, "whole", linked).vectors, oracle.label_distributions_[linked]
    )


def test_without_labels_links_judge_and_new_nodes_get_embeddings():
    nodes, edges = shop()
    dataset = own_dataset(nodes.drop(columns="label"), edges, {"label": None}, task="embed")
    run_plan(plan_of(write_study(models=["sage"], dataset=dataset, training={"epochs": 2})))
    assert Artifact(MODEL).metadata["task"]["metric"] == "roc_auc"
    new = graphmill.load(MODEL).predict("nodes.csv", "edges.csv").to_pandas()
    embeddings = pd.read_parquet(MODEL.with_name("embeddings.parquet"))
    pd.testing.assert_frame_equal(new, embeddings, atol=1e-5)


def test_deepwalk_puts_a_node_that_training_hides_among_its_neighbours():
    trial = trial_of(EMBED | {"inductive": True}, "deepwalk")
    trial.fit()
    vectors = trial.estimator.state.arrays["vectors"]
    is_visible = trial.training_task.input.view.visible
    to_trained = trial.evaluation_view.edges.to_scipy().toarray() * is_visible
    beside = ~is_visible & to_trained.any(axis=1)
    assert beside.sum() > 50
    means = to_trained[beside] @ vectors / to_trained[beside].sum(axis=1, keepdims=True)
    np.testing.assert_allclose(vectors[beside], means, atol=1e-6)


@pytest.mark.parametrize("task", ["node", "embed"])
def test_fine_tuning_starts_from_the_saved_layers_on_another_graph(task):
    dataset = own_dataset(*shop(), task=task)
    run_plan(plan_of(write_study(models=["sage"], dataset=dataset, training={"epochs": 3})))
    artifact = Artifact(old := str(MODEL.rename("old.h5")))
    nodes, edges = shop(90, seed=1)
    ids = {name: f"other {name}" for name in nodes.id}
    nodes, edges = nodes.replace(ids), edges.replace(ids)
    # A column and a category that the old model never saw must not shift its inputs.
    nodes = nodes.assign(aaa=range(90), region=nodes["region"].replace("west", "east"))
    other = own_dataset(nodes, edges, {"encoders_from": old})
    weights = trainer_of(trial_of(other, "sage", initial=old)).network.state_dict()
    same = {n for n, w in weights.items() if np.array_equal(w, artifact[f"weights/{n}"])}
    assert same == {n for n in weights if task == "node" or n.startswith("layers.0.")}
    with pytest.raises(GraphmillError, match="holds a sage, from which a gcn cannot start"):
        trainer_of(trial_of(other, "gcn", initial=old))
    with pytest.raises(GraphmillError, match="No layer of `initial` fits"):
        trainer_of(trial_of(other, {"name": "sage", "width": 7}, initial=old))


def test_another_initial_model_makes_another_run():
    def outputs(content):
        study = write_study(models=["gcn"], training={"initial": write("old.h5", content)})
        return plan_of(study).outputs("train")

    assert outputs("a") == outputs("a") != outputs("b")
