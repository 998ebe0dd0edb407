"""The task `recommend`: its loss, its scores, sharded inference and the lookup."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import ndcg_score
from sklearn.metrics.pairwise import cosine_similarity
from support.graphs import assert_close, assert_same_function
from support.studies import command, jobs_of, plan_of, results, run_plan, write_study
from support.trials import fitted_outputs
from support.typed import SHOP, purchase_dataset, purchases, trial_of
from torch.nn.functional import normalize

import graphmill
from graphmill.errors import GraphmillError
from graphmill.estimators.winner import Candidates
from graphmill.graph.record import Role
from graphmill.nn.pinsage import PinSageConv
from graphmill.ops.cpu.random import key_of
from graphmill.ranking.queries import node_queries
from graphmill.storage.artifact import Artifact
from graphmill.tasks.base import Outputs
from graphmill.tasks.metrics import ranking_metrics

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("folder")]
OUT = Path("reports/study/small")


def winner_of(plan):
    return Candidates(jobs_of(plan, "export")[0].settings.candidates).winner().open("cpu")


def study(models, dataset=SHOP, **keys):
    keys = {"seeds": 1, "training": {"epochs": 2, "steps": 3}} | keys
    return plan_of(write_study(models=models, dataset=dataset, **keys))


def test_the_split_is_by_time_and_training_pairs_are_neighbours_on_a_board():
    table = purchases().sort_values("when")
    task = trial_of(purchase_dataset(table, "recommend"), "mlp", window=2).task
    expected = set()
    for _, board in table[:576].groupby("user"):
        items = board["item"].astype(int).tolist()
        expected |= {(q, i) for n, q in enumerate(items) for i in items[n + 1 : n + 3]}
    label_batch = task.label_batch(task.seed_nodes, False, key_of(0), 1)
    items, queries, _, _, which = label_batch.positions
    assert (
        set(zip(label_batch.nodes[queries[which]], label_batch.nodes[items], strict=True))
        == expected
    )
    assert np.bincount(task.roles).tolist() == [0, 576, 72, 72]


@pytest.mark.parametrize(("curriculum", "counts"), [(True, [0, 1, 2, 3, 3]), (False, [3] * 5)])
def test_the_curriculum_adds_a_hard_negative_each_epoch(curriculum, counts):
    trial = trial_of(SHOP, "mlp", hard_negatives=3, curriculum=curriculum, negatives=7)
    batches = [
        trial.task.label_batch(trial.task.seed_nodes, False, key_of(0), n) for n in range(1, 6)
    ]
    assert [label_batch.positions[3].shape[1] for label_batch in batches] == counts
    _, queries, shared, hard = (batches[-1].nodes[rows] for rows in batches[-1].positions[:4])
    hard_negatives = trial.view("train-0").outputs_of(trial.transforms())["hard_negatives"]["nodes"]
    assert all(
        set(own) <= set(hard_negatives[query]) for query, own in zip(queries, hard, strict=True)
    )
    assert len(set(shared)) == 7


def test_the_loss_is_the_mean_hinge():
    task = trial_of(SHOP, "mlp", hard_negatives=2, negatives=5, margin=0.3).task
    label_batch = task.label_batch(task.seed_nodes[:6], False, key_of(0), 9)
    items, queries, shared, hard, which = label_batch.positions

    def reference(z):
        z, total = normalize(z), 0
        for item, own in zip(items, which, strict=True):
            for negatives in (shared, hard[own]):
                total += (
                    (z[negatives] @ z[queries[own]] - z[item] @ z[queries[own]] + 0.3).relu().mean()
                )
        return total / len(items)

    z = torch.randn(len(label_batch.nodes), 4)
    assert_same_function(lambda z: task.loss(Outputs(z), label_batch), reference, [z])


def test_scores_rank_the_whole_catalogue_less_the_boards_past(monkeypatch):
    monkeypatch.setattr("graphmill.ranking.queries.VALUES_AT_ONCE", 900)
    task, z = trial_of(SHOP, "mlp").task, normalize(torch.randn(210, 3))
    ranks, gains = [], []
    for place, ((board, item), role) in enumerate(zip(task.pairs, task.roles, strict=True)):
        past = task.pairs[:place][task.pairs[:place, 0] == board, 1]
        if role == Role.TEST and len(past):
            candidates = np.setdiff1d(np.arange(120, 210), past)
            scores = (z[candidates] @ z[past[-1]]).numpy()
            ranks.append(1 + candidates[np.argsort(-scores)].tolist().index(item))
            gains.append(ndcg_score([candidates == item], [scores], k=10))
    expected = [
        np.mean(np.less_equal(ranks, 10)),
        np.mean(np.reciprocal(ranks, dtype=float)),
        np.mean(gains),
    ]
    assert list(task.test(Outputs(z)).values()) == pytest.approx(expected)


def test_a_tie_is_worth_the_mean_of_its_ranks():
    metrics = ranking_metrics(np.array([1]), np.array([3]), 2)
    assert metrics["hit_rate"] == 1 / 4
    assert metrics["mrr"] == pytest.approx((1 / 2 + 1 / 3 + 1 / 4 + 1 / 5) / 4)


@pytest.mark.parametrize("name", ["popularity", "item_knn", "walk_visits"])
def test_baselines_match_their_definitions(name):
    trial = trial_of(SHOP, name)
    r = trial.view("train-0").edges.to_scipy().toarray()[120:, :120]
    expected = {
        "popularity": np.tile(r.sum(1), (90, 1)),
        "item_knn": cosine_similarity(r),
        "walk_visits": (r / r.sum(1, keepdims=True).clip(1)) @ (r / r.sum(0).clip(1)).T,
    }
    scorer = fitted_outputs(trial, "train-0", np.arange(210)).scorer
    queries = node_queries(np.arange(120, 210), 210)
    assert_close(scorer.rows(queries, range(120, 210)), expected[name])


@pytest.mark.parametrize("shards", [1, 3])
@pytest.mark.parametrize(
    ("model", "sampler"),
    [
        ("pinsage", "importance"),
        ({"name": "gat", "depth": 3}, "full"),
        ("sage", "shadow"),
        ("mlp", "full"),
        ("mixhop", "full"),
    ],
    ids=str,
)
def test_sharded_inference_equals_unsharded(model, sampler, shards):
    dataset = SHOP | {"task": {"name": "recommend", "shards": shards}}
    plan = run_plan(study([model], dataset, samplers=[sampler]))
    trial = winner_of(plan)
    all_vectors = normalize(trial.estimator.predict(trial.view("whole"), np.arange(210)).vectors)
    embeddings = torch.tensor(pd.read_parquet(OUT / "embeddings.parquet").iloc[:, 2:].to_numpy())
    assert_close(embeddings[120:], all_vectors[120:], 1e-5)
    holds = torch.from_numpy(trial.view("whole").edges.to_scipy().toarray()[:120])
    assert_close(embeddings[:120], normalize(holds @ all_vectors), 1e-5)


def test_each_node_is_embedded_once_per_layer_whichever_model_wins(monkeypatch):
    models = [{"name": "pinsage", "depth": depth} for depth in (1, 3)]
    plan = study(
        models, SHOP | {"task": {"name": "recommend", "shards": 3}}, samplers=["importance"]
    )
    run_plan(plan, "ingest", "split", "precompute", "train")
    rows, forward = [], PinSageConv.forward
    monkeypatch.setattr(
        PinSageConv, "forward", lambda *a: (rows.append(a[1].n_dst), forward(*a))[1]
    )
    run_plan(plan, "mapreduce")
    assert len(jobs_of(plan, "mapreduce")) == 4 * 3 + 1
    depth = winner_of(plan).estimator.settings.depth
    assert rows == [70] * 3 * depth


@pytest.mark.parametrize(
    ("model", "exact"), [("pinsage", True), ("pinsage", False), ("item_knn", True)]
)
def test_recommendations_are_the_nearest_items_by_the_users_ids(model, exact, monkeypatch):
    monkeypatch.setattr("graphmill.ranking.products.MAX_EXACT_SCORES", 10**10 * exact)
    table = purchases().sort_values("when")
    run_plan(study([model], purchase_dataset(table, {"name": "recommend", "k": 5})))
    lists = pd.read_parquet(OUT / "recommendations.parquet")
    assert lists.groupby(["type", "id"])["rank"].apply(list).tolist() == [[1, 2, 3, 4, 5]] * 100
    if model == "item_knn":
        vectors = pd.crosstab(table["item"], table["user"])
    else:
        vectors = (
            pd.read_parquet(OUT / "embeddings.parquet")
            .query("type == 'item'")
            .set_index("id")
            .iloc[:, 1:]
        )
    cosines = pd.DataFrame(cosine_similarity(vectors), vectors.index, vectors.index)
    for own, excluded in (("007", ["007"]), ("u3", table["item"][table["user"] == "u3"].tolist())):
        rows = lists[lists["id"] == own]
        expected = cosines[excluded[-1]].drop(excluded)
        assert rows["score"].tolist() == pytest.approx(expected.nlargest(5).tolist(), abs=1e-5)
        assert rows["score"].tolist() == pytest.approx(expected[rows["item"]].tolist(), abs=1e-5)


def test_the_command_prints_what_the_file_holds_and_explains_faults():
    run_plan(study(["mlp"], purchase_dataset(purchases(), "recommend")))
    stdout = command(
        "graphmill", "recommend", OUT / "model.h5", "--item", "007", "--user", "u3", "-k", "3"
    )
    lists = pd.read_parquet(OUT / "recommendations.parquet").query(
        "id in ('007', 'u3') and rank <= 3"
    )
    assert pd.read_csv(io.StringIO(stdout), dtype=str)["id"].tolist() == lists["id"].tolist()
    assert pd.read_csv(io.StringIO(stdout))["score"].tolist() == pytest.approx(
        lists["score"].tolist()
    )
    model = graphmill.load(OUT / "model.h5")
    assert len(model.recommend(items=["007"], k=1000)) == 39
    with pytest.raises(GraphmillError, match="knows no item with the id '7'"):
        model.recommend(items=["7"])


def test_pinsage_learns_and_the_report_says_when_item_knn_wins():
    models = ["pinsage", "mlp", "popularity", "item_knn"]
    dataset = {"from": "generated-shop"}
    run_plan(
        study(
            models, dataset, samplers=["importance", "full"], training={"epochs": 10, "steps": 10}
        )
    )
    rows = {
        row["model"]: row
        for row in results()
        if row["sampler"] == "importance" or row["model"] != "pinsage"
    }
    assert float(rows["pinsage"]["test"]) > max(
        float(rows[m]["test"]) for m in ("mlp", "popularity")
    )
    assert all(
        float(rows["pinsage"][c]) > 0
        for c in ("test_mrr", "test_ndcg", "sampling_cpu_seconds", "sampling_mb")
    )
    run_plan(
        plan_of(
            write_study(
                "weak.yaml",
                models=["mlp", "item_knn"],
                dataset=dataset,
                training={"epochs": 1, "steps": 1},
            )
        )
    )
    assert "item_knn beats every network here" in Path("reports/weak/index.html").read_text()
    assert Artifact("reports/weak/small/model.h5").metadata["model"]["name"] == "item_knn"
