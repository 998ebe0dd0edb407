"""`auto`, from tables to predictions, importances and explanations."""

import io
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.commands import graphmill as command_line
from support.studies import ROOT, command, jobs_of, plan_of, results, run_plan, write_study
from support.tables import own_dataset, shop, write

import graphmill
from graphmill import importance
from graphmill.estimators.winner import Candidates
from graphmill.storage.models import read_model
from graphmill.study import clock

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("folder")]

EXAMPLE = ROOT / "docs/example"


def fit(dataset, models="auto", epochs=15, **keys):
    training = {"epochs": epochs} | keys.pop("training", {})
    experiment = {"datasets": ["d"], "models": models, "training": training} | keys
    study = {"seeds": 1, "datasets": {"d": dataset}, "experiments": [experiment]}
    return graphmill.fit(study=study, folder=".", progress=False)


def metric_of(model):
    return pd.DataFrame(results("fit")).query("model == @model").test.astype(float)


def with_known_cause(count=600):
    """The label is a node's `own` column plus twice the mean of its neighbours' `theirs`."""
    random = np.random.default_rng(0)
    columns = random.normal(size=(count, 3))
    nodes = pd.DataFrame(columns, columns=["own", "theirs", "noise"]).assign(id=range(count))
    # Node 0 has the neighbours 1, 2 and the last, and node 2 stands out among them.
    nodes.loc[[0, 1, 2, count - 1], ["own", "theirs"]] = [[0, 0], [0, 0], [0, 2.5], [0, 0]]
    ring = np.column_stack([range(count), np.roll(range(count), 1)])
    edges = pd.DataFrame([*ring, (0, 2)], columns=["source", "target"])
    both = pd.concat([edges, edges.set_axis(["target", "source"], axis=1)])
    means = nodes.theirs[both.source].groupby(both.target.to_numpy()).mean()
    nodes["label"] = nodes.own + 2 * means
    return own_dataset(nodes, edges, {"label_kind": "regression"})


def test_importance_and_explanations_name_the_true_causes():
    model = fit(with_known_cause(), epochs=60)
    assert metric_of("ensemble").item() > 0.9

    rises = model.importance.to_pandas().set_index(["column", "whose"]).rise
    assert list(rises.index[:2]) == [("theirs", "neighbours"), ("own", "own")]
    assert rises.iloc[2] < 0.1 * rises.iloc[1]
    assert "theirs, of the neighbours" in Path("reports/fit/index.html").read_text(encoding="utf-8")

    printed = command_line("explain", "reports/fit/d/model.h5", "--id", "0")
    effects = pd.read_csv(io.StringIO(printed), dtype={"name": str})
    first_two = effects[:2].set_index(["kind", "name"]).effect.to_dict()
    expected = {("neighbours' column", "theirs"): 5 / 3, ("neighbour", "2"): 5 / 3}
    assert first_two == pytest.approx(expected, abs=0.6)
    assert model.explain([0], k=2)["name"].to_pylist() == list(effects.name[:2])
    with pytest.raises(graphmill.GraphmillError, match="no node"):
        model.explain(["nobody"])


def test_refit_changes_the_model_and_the_unlabelled_rows_only():
    nodes, edges = shop()
    dataset = own_dataset(nodes.assign(label=nodes.label.mask(nodes.index >= 170)), edges)
    plain = fit(dataset).predictions.to_pandas()
    rows_before = results("fit")
    model = fit(dataset, refit=True)
    assert results("fit") == rows_before

    refitted = model.predictions.to_pandas()
    labelled = plain.split.notna()
    pd.testing.assert_frame_equal(refitted[labelled], plain[labelled], check_exact=True)
    assert (refitted.confidence != plain.confidence)[~labelled].all()
    again = model.predict("nodes.csv").to_pandas()
    pd.testing.assert_frame_equal(again[~labelled], refitted[again.columns][~labelled], atol=1e-5)
    assert len(read_model("reports/fit/d/model.h5").seen_examples["labels"]) == 170
    assert pd.read_parquet("reports/fit/d/embeddings.parquet").shape[1] > 10


def test_initial_refuses_a_model_that_has_learned_the_held_out_labels():
    dataset = own_dataset(*shop())
    fit(dataset, ["trees", "sage"]).save("plain.h5")
    fit(dataset, ["sage"], refit=True).save("refitted.h5")
    fit(dataset, ["sage"], training={"initial": "plain.h5"})
    with pytest.raises(graphmill.GraphmillError, match=r"has learned the labels of 8\d examples"):
        fit(dataset, ["sage"], training={"initial": "refitted.h5"})


def test_the_spare_network_is_of_the_winners_seed():
    plan = run_plan(plan_of(write_study(models=["gcn"], seeds=3)), "ingest", "split", "train")
    candidates = Candidates(jobs_of(plan, "export")[0].settings.candidates)
    winner = candidates.winner()
    for seed in winner.run.seeds:
        assert candidates.best_network(winner._replace(seed=seed)).seed is seed


def test_initial_names_the_architecture_of_the_spare_network():
    fit(own_dataset(*shop()), ["trees", {"name": "sage", "width": 5}], epochs=1).save("old.h5")
    assert read_model("old.h5").metadata.model.name == "trees"
    nodes, edges = shop()
    ids = {name: f"other {name}" for name in nodes.id}
    with pytest.raises(graphmill.GraphmillError, match='"name": "sage", "width": 5'):
        fit(
            own_dataset(nodes.replace(ids), edges.replace(ids)),
            ["sage"],
            training={"initial": "old.h5"},
        )


def test_a_node_without_features_or_edges_gets_the_class_prior():
    nodes, edges = shop()
    nodes = pd.concat([nodes[["id", "label"]], pd.DataFrame({"id": ["hermit"]})])
    model = fit(own_dataset(nodes, edges), epochs=40, refit=True)
    assert metric_of("ensemble").item() > 0.8
    new = pd.DataFrame({"id": ["n0", "x", "y", "z"]})
    predictions = model.predict(new, pd.DataFrame({"source": ["y"], "target": ["z"]}))
    hermit = model.predictions.to_pandas().query("id == 'hermit'")
    assert predictions.confidence[0] > 0.8
    assert max(*predictions.confidence[1:], *hermit.confidence) < 0.45


def test_typed_graphs_are_explained_by_type(monkeypatch):
    monkeypatch.setattr(importance, "MAX_ENSEMBLE_EDGES", 0)
    random = np.random.default_rng(0)
    items = pd.DataFrame({"id": range(200), "price": random.normal(size=200)})
    bought = pd.DataFrame({"source": range(200), "target": random.permutation(200)})
    users = items[["id"]].assign(age=random.normal(size=200))
    users["label"] = items.price[bought.target].to_numpy()
    dataset = {
        "nodes": [
            {"path": users, "type": "user", "label": "label", "label_kind": "regression"},
            {"path": items, "type": "item"},
        ],
        "edges": {"path": bought, "source_type": "user", "target_type": "item"},
    }
    model = fit(dataset, refit=True)
    ranked = list(zip(model.importance.column, model.importance.whose, strict=True))
    assert ranked[0] == ("item: price", "neighbours")
    assert ("item: price", "own") not in ranked
    assert f"item: {bought.target[0]}" in set(model.explain([0]).name)


def test_a_data_set_has_auto_once():
    experiments = [
        {"datasets": ["karate"], "models": "auto", "training": {"epochs": n}} for n in (2, 7)
    ]
    with pytest.raises(graphmill.GraphmillError, match="has `auto` already"):
        graphmill.fit(study={"experiments": experiments})


def test_a_time_limit_that_has_passed_still_leaves_a_model(monkeypatch):
    monkeypatch.setenv(clock.STARTED, "0")
    model = fit(own_dataset(*shop()), time_limit=60, refit=True)
    finished = {row["model"] for row in results("fit") if row["status"] == "ok"}
    assert finished == {"trees", "ensemble", "constant"}
    assert "the time_limit was reached" in Path("reports/fit/index.html").read_text("utf-8")
    assert len(model.predict("nodes.csv")) == 200
    assert metric_of("ensemble").item() > 0.8


def test_it_serves_several_labels_on_directed_edges_without_leaving_the_training_nodes():
    nodes, edges = shop()
    nodes["label"] = nodes.label + np.where(nodes.age > 40, "|old", "")
    keys = {"label_kind": "multilabel", "separator": "|"}
    model = fit(own_dataset(nodes, edges, keys, {"directed": True}, inductive=True), refit=True)
    assert metric_of("ensemble").item() > 0.85
    # Another shop, in which the transductive members are of no use.
    nodes, edges = shop(seed=1)
    ids = {name: f"other {name}" for name in nodes.id}
    tags = model.predict(nodes.drop(columns="label").replace(ids), edges.replace(ids)).prediction
    accuracies = [
        (tags.map(lambda names, c=c: c in names) == (nodes.label == c)).mean() for c in "abc"
    ]
    assert np.mean(accuracies) > 0.8  # naming no label gets two thirds


def test_it_serves_edges():
    nodes, edges = shop()
    edges["amount"] = np.random.default_rng(0).normal(size=len(edges))
    edges["fee"] = edges.amount + nodes.set_index("id").age[edges.source].to_numpy() / 10
    keys = {"label": "fee", "label_kind": "regression", "features": ["amount"], "directed": True}
    model = fit(own_dataset(nodes, edges, {"label": None}, keys, task="edge"), refit=True)
    assert metric_of("ensemble").item() > 0.85
    assert set(model.importance["column"].to_pylist()[:2]) == {"amount", "age"}
    assert np.corrcoef(model.predict(pairs=edges).prediction, edges.fee)[0, 1] > 0.9


def test_it_serves_graphs():
    tables = {
        "graphs": {"path": EXAMPLE / "molecules.csv", "id": "molecule", "label": "active"},
        "nodes": {"path": EXAMPLE / "atoms.csv", "id": "atom", "graph": "molecule"},
        "edges": {
            "path": EXAMPLE / "bonds.csv",
            "source": "from",
            "target": "to",
            "graph": "molecule",
        },
    }
    model = fit(tables | {"task": "graph"}, epochs=5, refit=True)
    assert metric_of("ensemble").item() > metric_of("constant").item() + 0.2
    predictions = model.predict(EXAMPLE / "atoms.csv", EXAMPLE / "bonds.csv")
    assert len(predictions) == 120


def test_the_libraries_that_bring_openmp_share_a_process():
    script = """
import numpy as np, faiss, lightgbm, torch
from graphmill.graph.record import Adjacency
from graphmill.transforms.graph_features import Neighbourhoods

x = np.random.default_rng(0).random((2000, 8), np.float32)
loops = Neighbourhoods(Adjacency(np.arange(2001), np.arange(2000, dtype=np.int32)))
for _ in range(2):
    booster = lightgbm.train({"verbosity": -1, "num_threads": 2}, lightgbm.Dataset(x, x[:, 0]), 50)
    assert abs(booster.predict(x) - x[:, 0]).max() < 0.05
    assert np.allclose(loops.mean(x), torch.from_numpy(x) @ torch.eye(8))
    assert (faiss.knn(x, x, 1)[1][:, 0] == np.arange(2000)).all()
"""
    command(Path(sys.executable).name, write("all.py", script), OMP_NUM_THREADS="2")
