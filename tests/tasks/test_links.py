"""The tasks `link` and `edge`, and what all splits of edges promise."""

from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import average_precision_score, roc_auc_score
from support.methods import SAMPLERS
from support.studies import (
    SMALL,
    command,
    listed_trainings,
    plan_of,
    results,
    run_plan,
    transform_of,
    write_study,
)
from support.tables import write
from support.trials import fitted_outputs, training_job, trial
from support.typed import BEFORE_TRAINING, purchase_dataset, purchases, same_weights, trial_of

import graphmill
from graphmill.errors import GraphmillError
from graphmill.graph.record import Role
from graphmill.ops.cpu.random import key_of
from graphmill.storage.artifact import Artifact
from graphmill.tasks import metrics
from graphmill.tasks.objectives.calibration import fit_sigmoid
from graphmill.tasks.pairs import pair_outputs

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("folder")]
LINKS, MODEL = SMALL | {"task": "link"}, Path("reports/study/small/model.h5")


def sets(pairs):
    return set(map(frozenset, np.asarray(pairs).tolist()))


def edge_sets(edges):
    return sets(np.column_stack([edges.indices, edges.targets()]))


def ring(directed):
    rows = [(n, (n + 1) % 100) for n in range(100)]
    table = pd.DataFrame(rows + [(v, u) for u, v in rows], columns=["source", "target"])
    return {"edges": {"path": write("ring.csv", table), "directed": directed}}


def score_pairs(pairs, *tables, **flags):
    model = graphmill.load(MODEL)
    return model.predict(*tables, pairs=write("pairs.csv", pairs), **flags).to_pandas()


@pytest.mark.parametrize("directed", [False, True])
def test_no_held_out_pair_reaches_the_view_a_walk_or_a_hag(directed):
    samplers = [
        {"name": "importance", "length": 1},
        {"name": "restart", "restart": 0.999999},
        "hag",
    ]
    plan = plan_of(write_study(models=["gcn"], samplers=samplers, dataset=ring(directed)))
    jobs = listed_trainings(run_plan(plan, *BEFORE_TRAINING))
    trial = trial_of(ring(directed), "gcn")
    task = trial.task
    parts = [sets(task.pairs[(task.roles == role) & (task.labels == 1)]) for role in (1, 2, 3)]
    assert list(map(len, parts)) == [85, 5, 10]
    assert edge_sets(trial.view("train-0").edges) == parts[0]
    for job, transform in zip(jobs, ("walks", "restart", "shared_sources"), strict=True):
        artifact = Artifact(transform_of(job, "train-0", transform))
        rows = np.repeat(np.arange(100), np.diff(artifact["indptr"]))
        assert sets(np.column_stack([rows, artifact["indices"]])) == parts[0]


@pytest.mark.parametrize("fixed_batch", [True, False])
def test_training_negatives_avoid_training_edges_and_evaluation_ones_all(fixed_batch):
    trial = trial_of({"from": "karate", "task": "link"}, "gcn", negatives=200)
    task, train_edges = trial.task, edge_sets(trial.view("train-0").edges)
    everything = edge_sets(trial.view("whole").edges)
    assert not sets(task.pairs[task.labels == 0]) & everything
    assert np.bincount(task.roles[task.labels == 0]).tolist() == [0, 0, 4, 8]
    label_batch = task.label_batch(task.seed_nodes, fixed_batch, key_of(0), 1)
    pairs = label_batch.nodes[label_batch.positions[0]]
    assert sets(pairs[label_batch.labels == 1]) == train_edges
    negatives = sets(pairs[label_batch.labels == 0])
    assert not negatives & train_edges
    assert all(len(pair) == 2 for pair in negatives)
    # Avoiding the held-out edges too would tell training where they are.
    assert negatives & (everything - train_edges)


@pytest.mark.parametrize(
    ("task", "model", "sampler", "training"),
    [
        ("link", "vgae", "full", {}),
        ("link", {"name": "sage", "decoder": "mlp"}, "cluster", {}),
        ("edge", "gcn", "neighbor", {}),
        ("embed", {"name": "hetgnn", "contents": 8, "width": 8}, "restart", {"steps": 2}),
        ("recommend", "pinsage", "importance", {"hard_negatives": 2, "steps": 2}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_changing_test_edges_changes_no_trained_weight(task, model, sampler, training):
    def run(table):
        return trial_of(purchase_dataset(table, task), model, sampler, epochs=4, **training).run()

    table = purchases()
    changed, latest = table.copy(), table.index[table["when"] >= 0.92 * len(table)]
    for row in latest:
        bought = changed["item"][changed["user"] == table["user"][row]]
        changed.loc[row, ["item", "verdict"]] = min(set(table["item"]) - set(bought)), "good"
    before, after = run(table), run(changed)
    assert same_weights(before, after)
    assert before.metadata.test != after.metadata.test
    assert not same_weights(before, run(table[table["when"] > 0]))


def test_a_split_by_time_hides_later_edges_of_other_relations():
    dataset = purchase_dataset(purchases(), {"name": "link", "relation": "user-item"})
    friends = write("friends.csv", "a,b,when\nu0,u1,5\nu0,u2,700\n")
    dataset["edges"].append(
        {"path": friends, "source_type": "user", "target_type": "user", "time": "when"}
    )
    trial = trial_of(dataset, "gcn")
    among_users = [
        {pair for pair in edge_sets(trial.view(v).edges) if min(pair) >= 40}
        for v in ("train-0", "whole")
    ]
    assert among_users == [sets([(40, 41)]), sets([(40, 41), (40, 42)])]


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_every_sampler_learns_links(sampler):
    assert trial_of(LINKS, "gcn", sampler, epochs=30).run().metadata.test > 0.65


@pytest.mark.parametrize(
    "model", ["gae", "vgae", "gat", "deepwalk", {"name": "sage", "decoder": "mlp"}], ids=str
)
def test_encoders_and_decoders_learn_links(model):
    metadata = trial_of(LINKS, model, epochs=60).run().metadata
    assert metadata.test > 0.65
    assert metadata.other_scores.keys() == {"average_precision", "hits", "recall", "mrr"}


def test_common_neighbours_matches_networkx():
    trial = trial_of({"from": "karate", "task": "link"}, "common_neighbours")
    graph, pairs = (
        nx.from_scipy_sparse_array(trial.view("train-0").edges.to_scipy()),
        trial.task.pairs,
    )
    actual = pair_outputs(fitted_outputs(trial, "train-0", np.arange(34)), pairs)[:, 0]
    assert actual.tolist() == [len(nx.common_neighbors(graph, u, v)) for u, v in pairs]


def test_popularity_scores_an_undirected_pair_as_preferential_attachment_does():
    trial = trial_of({"from": "karate", "task": "link"}, "popularity")
    graph = nx.from_scipy_sparse_array(trial.view("train-0").edges.to_scipy())
    pairs = trial.task.pairs
    actual = pair_outputs(fitted_outputs(trial, "train-0", np.arange(34)), pairs)[:, 0]
    assert actual.tolist() == [p for _, _, p in nx.preferential_attachment(graph, pairs.tolist())]


def test_link_metrics_match_their_definitions():
    random = np.random.default_rng(0)
    is_link = random.random(400) < 0.4
    scores = random.normal(is_link).round(1)
    expected = average_precision_score(is_link, scores)
    assert metrics.average_precision(scores, is_link) == pytest.approx(expected)
    beaten_by = [(scores[~is_link] >= score).sum() for score in scores[is_link]]
    assert metrics.hits(scores, is_link, 20) == np.mean(np.less(beaten_by, 20))


def test_calibration_recovers_the_sigmoid_that_made_the_links():
    random = np.random.default_rng(0)
    scores = random.normal(0, 30, 20_000)
    is_link = random.random(20_000) < expit(0.05 * scores - 1)
    assert fit_sigmoid(scores, is_link.astype(np.int8)) == pytest.approx((0.05, -1), rel=0.06)


@pytest.mark.parametrize("model", ["common_neighbours", {"name": "gcn", "decoder": "mlp"}], ids=str)
def test_a_users_pairs_are_scored_under_their_own_ids(model):
    dataset = purchase_dataset(purchases(), "link")
    run_plan(plan_of(write_study(models=[model], dataset=dataset, training={"epochs": 100})))
    rows = [(f"{item:03}", f"u{user}") for user in range(8) for item in range(40)]
    table = score_pairs(pd.DataFrame(rows, columns=["item", "user"]))
    assert list(zip(table["target"], table["source"], strict=True)) == rows
    to_taste = table["target"].astype(int) % 4 == table["source"].str[1:].astype(int) % 4
    assert roc_auc_score(to_taste, table["probability"]) > 0.9
    with pytest.raises(GraphmillError, match="row 3, column 'item': '7' is the id of no item"):
        score_pairs("user,item\nu1,007\nu1,7\n", unknown_nodes="refuse")


def test_pairs_are_scored_on_new_tables_as_on_the_models_own():
    table = pd.DataFrame({"id": range(100), "x": np.sin(np.arange(100) / 16)})
    dataset = ring(False) | {"nodes": {"path": write("nodes.csv", table)}}
    run_plan(plan_of(write_study(models=["gcn"], dataset=dataset)))
    pairs = "a,b\n1,3\n1,50\n"
    stored, anew = score_pairs(pairs), score_pairs(pairs, "nodes.csv", "ring.csv")
    assert anew["score"].tolist() == pytest.approx(stored["score"].tolist(), rel=1e-4)
    output = command("graphmill", "predict", MODEL, "--out", "x.csv", succeeds=False)
    assert "task 'link'. Give it --pairs." in output


@pytest.mark.parametrize("decoder", ["dot", "mlp"])
@pytest.mark.parametrize("metric", ["accuracy", "r2"])
def test_an_edges_class_or_value_is_learned_and_blanks_are_filled(decoder, metric):
    table = purchases(each=16)
    truth = table["verdict"] if metric == "accuracy" else 100.0 + 50 * (table["verdict"] == "good")
    table["verdict"] = truth.where(table.index % 10 > 0)
    dataset = purchase_dataset(table, "edge") | {"metric": metric}
    model = {"name": "sage", "decoder": decoder}
    run_plan(
        plan_of(write_study(models=[model], dataset=dataset, seeds=1, training={"epochs": 150}))
    )
    assert float(results()[0]["test"]) > (0.9 if metric == "accuracy" else 0.6)
    predictions = pd.read_parquet(MODEL.with_name("predictions.parquet"))
    blank = table.assign(truth=truth)[::10].merge(
        predictions, left_on=["user", "item"], right_on=["source", "target"]
    )
    assert blank["split"].isna().tolist() == [True] * 96
    good = blank["prediction"] == "good" if metric == "accuracy" else blank["prediction"] > 125
    assert (good == blank["truth"].isin(["good", 150])).mean() > 0.85
    assert "prediction" in score_pairs("user,item\nu1,001\n")


@pytest.mark.parametrize(
    ("dataset", "model", "message"),
    [
        (LINKS | {"split": "time"}, "gcn", "have no `time`"),
        (LINKS | {"split": {"train": 5}}, "gcn", "fractions below 1"),
        (LINKS | {"inductive": True}, "gcn", "holds out edges"),
        (LINKS | {"metric": "accuracy"}, "gcn", "'accuracy' does not apply to links"),
        (SMALL | {"task": "edge"}, "gcn", "needs a `label` on the edges"),
        (SMALL | {"task": "recommend"}, "gcn", "the items as `target_type`"),
        (SMALL | {"task": "links"}, "gcn", "Did you mean 'link'"),
        (SMALL | {"split": {"by": "time"}}, "gcn", "nodes that have no `time`"),
        (SMALL, "gae", "the model is for the task 'link' or 'edge'"),
        (
            SMALL,
            {"name": "gcn", "decoder": "mlp"},
            "only the tasks 'link' and 'edge' have a decoder",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_task_that_cannot_be_done_says_why(dataset, model, message):
    with pytest.raises(GraphmillError, match=message):
        trial_of(dataset, model)


def test_too_few_edges_are_refused():
    with pytest.raises(
        GraphmillError, match=f"no {Role.VALIDATION.name.lower()} edges among the 2"
    ):
        trial_of({"edges": {"path": write("few.csv", "a,b\n1,2\n2,3\n")}}, "gcn")


def test_a_step_draws_as_many_distinct_training_links_as_asked(folder):
    job = training_job(
        models=["gcn"], dataset=SMALL | {"task": "link"}, training={"batch_links": 50}
    )
    task = trial(job).training_task
    batches = []
    for key in np.uint64([0, 1]):
        batch = task.label_batch(task.seed_nodes, True, key, 1)
        batches.append({*map(tuple, batch.nodes[batch.positions[0]][batch.labels == 1])})
        assert len(batches[-1]) == 50
        assert batches[-1] <= {*map(tuple, task.training_pairs.pairs)}
    assert batches[0] != batches[1]
