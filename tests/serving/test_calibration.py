"""Probabilities hold for new nodes with few edges, and when there is nothing to learn."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score
from support.blocks import block_edges, block_nodes, fit_nodes, fit_quickly, predict_new

from graphmill.tasks.objectives.classification import Multiclass, Multilabel

NETWORK = {"models": ["sage"], "training": {"epochs": 40}}
NODES = block_nodes(1000, seed=0)
EDGES = block_edges(NODES, NODES, 12, seed=1)


@pytest.fixture(scope="module")
def trees():
    return fit_nodes(NODES, EDGES, "side")


def overconfidence(answers, labels):
    return answers.confidence.mean() - (answers.prediction == labels).mean()


@pytest.mark.parametrize("degree", [1, 2, 24])
def test_confidence_matches_accuracy_at_each_degree(trees, degree):
    answers = predict_new(trees, NODES, degree)
    assert abs(overconfidence(answers, answers.side)) < 0.06
    assert (answers.prediction == np.where(answers.probability_b > 0.5, "b", "a")).all()


def test_a_model_of_ids_is_calibrated_for_a_new_node_with_one_edge():
    model = fit_nodes(NODES[["id", "side"]], EDGES, "side", {"features": []}, **NETWORK)
    answers = predict_new(model, NODES, 1)
    assert abs(overconfidence(answers, answers.side)) < 0.06


def test_an_edge_of_a_new_node_is_calibrated():
    sides = NODES.set_index("id").side
    rows = EDGES.assign(label=sides[EDGES.source].to_numpy())
    entry = {"nodes": {"path": NODES[["id", "x"]]}, "task": "edge"}
    model = fit_quickly(entry | {"edges": {"path": rows, "label": "label", "directed": True}})
    new = block_nodes(300, seed=100, prefix="new")
    known, asked = (block_edges(new, NODES, 1, seed) for seed in (2, 3))
    answers = model.predict(new[["id", "x"]], known, pairs=asked)
    assert abs(overconfidence(answers, new.side)) < 0.08


def test_the_stored_nodes_get_the_exported_probabilities_and_the_quoted_score():
    edges = block_edges(NODES, NODES, np.tile([1, 12], 500), seed=1)
    edges = edges[edges.target.isin(NODES.id[1::2])]
    model = fit_nodes(NODES, edges, "side")
    exported = model.predictions.set_index("id")
    served = model.predict(NODES[["id", "x"]], edges).set_index("id").loc[exported.index]
    test = exported.split == "test"
    assert np.allclose(served.probability_b[test], exported.probability_b[test], atol=1e-5)
    accuracy = (exported.prediction == exported.label)[test].mean()
    assert accuracy == pytest.approx(model.leaderboard.test[0])


@pytest.mark.parametrize("n_leaves", [100, 250])
def test_stored_leaves_stay_confident_and_new_nodes_with_one_edge_do_not(n_leaves):
    # Every stored node with one edge is of class a, but only half of the new ones are.
    is_leaf = NODES.index.isin(NODES.index[NODES.side == "a"][:n_leaves])
    edges = block_edges(NODES, NODES[~is_leaf], np.where(is_leaf, 1, 6), seed=1)
    model = fit_nodes(NODES, edges, "side")
    assert model.predict(ids=list(NODES.id[is_leaf])).confidence.mean() > 0.9

    new = block_nodes(200, seed=100, prefix="new")
    tables = new[["id", "x"]], block_edges(new, NODES[~is_leaf], 1, seed=101)
    answers = model.predict(*tables)
    # The model cannot tell a new leaf from a node with more edges to come, so it allows for both.
    assert 0.5 < answers.confidence.mean() < 0.85

    updated = model.update(*tables)
    served = updated.predict(ids=list(new.id))
    assert 0.5 < served.confidence.mean() < 0.85
    assert updated.explain(["new0"]).value[0] == pytest.approx(served.confidence[0], abs=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_thirty_nodes_of_noise_give_probabilities_near_one_half(seed):
    random = np.random.default_rng(seed)
    features = pd.DataFrame(random.normal(size=(330, 8))).add_prefix("x").reset_index(names="id")
    nodes = features[:30].assign(label=random.permutation(["a", "b"] * 15))
    edges = pd.DataFrame(random.integers(30, size=(90, 2)), columns=["source", "target"])
    entry = {"nodes": {"path": nodes, "label": "label"}, "edges": {"path": edges}}
    model = fit_quickly(entry, ["mlp", "sage", "gcn", "ensemble"], training={"epochs": 30})
    assert model.predict(features[30:], join=True).confidence.mean() < 0.62


@pytest.mark.parametrize("metric", ["accuracy", "roc_auc"])
def test_weak_evidence_lowers_the_confidence_but_keeps_the_classes_and_their_order(metric):
    def calibrated(n_repeats):
        labels = np.tile([0, 0, 0, 0, 1, 1], n_repeats)
        margins = np.tile([-3.0, -2, -2.5, -1, 2, 3], n_repeats)
        output = torch.from_numpy(np.column_stack([0 * margins, margins]))
        columns = Multiclass(["a", "b"]).calibrate(output, labels, metric).columns(output)
        assert columns["prediction"].to_pylist() == ["ab"[label] for label in labels]
        assert roc_auc_score(labels, columns["probability_b"]) == 1
        return columns["confidence"].mean()

    assert calibrated(1) < 0.7
    assert calibrated(5) > 0.9


@pytest.mark.parametrize("metric", ["roc_auc", "macro_f1"])
def test_weak_evidence_on_rare_labels_shrinks_to_their_frequency(metric):
    random = np.random.default_rng(0)
    labels = (random.random((200, 2)) < 0.1).astype(np.int8)
    output = torch.from_numpy(random.normal(size=labels.shape) + 0.2 * labels)
    columns = Multilabel(["a", "b"]).calibrate(output, labels, metric).columns(output)
    assert np.allclose(columns["probability_a"], labels[:, 0].mean(), atol=0.02)
