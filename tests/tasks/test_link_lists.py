"""The likeliest new links of each node: how they are measured, learned and served."""

import io
from collections import Counter
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from support.studies import command, plan_of, results, run_plan, write_study
from support.tables import write
from support.trials import fitted_outputs, trainer_of
from support.typed import purchase_dataset, purchases, same_weights, trial_of

import graphmill
from graphmill.estimators.features import links as link_trees
from graphmill.graph.record import Role
from graphmill.tasks.base import Outputs
from graphmill.tasks.pairs import pair_outputs

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("folder")]
TASK = {"name": "link", "k": 5}
OUT = Path("reports/study/small")


def friends(n_nodes=200, seed=0):
    """Those who live near each other on a ring know each other. `place` says where, roughly."""
    random = np.random.default_rng(seed)
    sources = random.integers(n_nodes, size=6 * n_nodes)
    targets = (sources + random.integers(1, 9, len(sources))) % n_nodes
    names = random.permutation(n_nodes)
    edges = pd.DataFrame({"source": names[sources], "target": names[targets]}).drop_duplicates()
    nodes = pd.DataFrame({"id": names, "place": [f"p{n // 10}" for n in range(n_nodes)]})
    return nodes, edges.assign(when=random.permutation(len(edges)))


def dataset(edges=None, **keys):
    edges = friends()[1] if edges is None else edges
    table = {"path": write("edges.csv", edges), "source": "source", "target": "target"} | keys
    return {"edges": table, "task": TASK}


def links_of(task, role):
    return task.pairs[(task.roles == role) & (task.labels == 1)]


@pytest.mark.parametrize("kind", ["undirected", "directed", "bipartite"])
def test_a_held_out_link_is_ranked_among_all_that_are_not_known(kind):
    data = dataset(directed=kind == "directed")
    data = purchase_dataset(purchases(), TASK) if kind == "bipartite" else data
    task = trial_of(data, "gcn").task
    z = torch.randn(len(task.input.view.visible), 3)

    def arcs(role):
        links = links_of(task, role)
        return np.r_[links, links[:, ::-1]] if kind == "undirected" else links

    known_links = set(map(tuple, np.r_[arcs(Role.TRAIN), arcs(Role.VALIDATION)]))
    ranks = []
    for u, v in arcs(Role.TEST):
        rivals = [w for w in task.ends[1] if w != u and (u, w) not in known_links]
        ranks.append(1 + int((z[rivals] @ z[u] > z[v] @ z[u] + 1e-6).sum()))
    ranks = np.array(ranks)
    metrics = task.test(Outputs(z))
    assert metrics["recall"] == pytest.approx(np.mean(ranks <= 5))
    assert metrics["mrr"] == pytest.approx(np.mean((ranks <= 5) / ranks))
    assert task.input.metric == "recall"


def test_the_catalogue_and_a_named_metric_keep_the_auc():
    for data in ({"from": "karate", "task": "link"}, dataset() | {"metric": "roc_auc"}):
        trial = trial_of(data, "adamic_adar")
        assert trial.task.input.metric == "roc_auc"
        assert {"recall", "mrr"} < trial.run().metadata.other_scores.keys()


@pytest.mark.parametrize(
    ("model", "index"),
    [("resource_allocation", nx.resource_allocation_index), ("adamic_adar", nx.adamic_adar_index)],
)
def test_indices_match_networkx(model, index):
    trial = trial_of({"from": "karate", "task": "link"}, model)
    graph = nx.from_scipy_sparse_array(trial.view("train-0").edges.to_scipy())
    pairs = trial.task.pairs
    actual = pair_outputs(fitted_outputs(trial, "train-0", np.arange(34)), pairs)[:, 0]
    assert actual.tolist() == pytest.approx([score for *_, score in index(graph, pairs.tolist())])


def test_a_step_of_ncn_sees_no_link_that_it_learns_from():
    trial = trial_of(dataset(), "ncn", "masked")
    training = set(map(frozenset, links_of(trial.task, Role.TRAIN).tolist()))
    loss_links = []
    with trainer_of(trial).loader.epoch(1) as steps:
        for step in steps:
            batch = step.label_batch
            links = set(map(frozenset, batch.positions[0][batch.labels == 1].tolist()))
            message_edges = np.column_stack(step.blocks[0].csr.coordinates)
            for seen in (batch.edges.pairs(), message_edges):
                assert set(map(frozenset, seen.tolist())) == training - links
            loss_links += links
    assert sorted(map(sorted, loss_links)) == sorted(map(sorted, training))


@pytest.mark.parametrize(("time", "relations"), [(None, 1), ("when", 1), ("when", 2)])
def test_a_fold_of_the_trees_sees_neither_its_links_nor_later_ones(time, relations):
    data = dataset(time=time, type="knows")
    if relations == 2:
        owes = {"path": write("owes.csv", "source,target\n0,1\n"), "directed": True}
        data["edges"] = [data["edges"], owes | {"type": "owes"}]
        data["task"] = TASK | {"relation": "knows"}
    task = trial_of(data, "trees").training_task
    times = task.split.times if time else np.zeros(len(task.pairs))
    when = dict(zip(map(frozenset, task.pairs.tolist()), times, strict=True))
    folds = list(link_trees._folds(task, 0))
    assert len(folds) == (4 if time else 10)
    for edges, evaluation_set in folds:
        rows, items = evaluation_set.relevant.nonzero()
        answers = set(map(frozenset, zip(evaluation_set.queries.nodes[rows], items, strict=True)))
        seen = set(map(frozenset, edges.pairs().tolist()))
        assert answers
        assert not answers & seen
        assert not time or max(when.get(link, 0) for link in seen) < min(map(when.get, answers))


@pytest.mark.parametrize("relations", [1, 2])
def test_a_timed_fold_weighs_an_edge_by_its_earlier_rows_alone(relations):
    first = friends()[1]
    again = first.assign(when=first.when + 100)
    rows = pd.concat([first, again]).assign(amount=1.0)
    data = dataset(rows, time="when", weight="amount", repeats="sum", type="knows")
    tables = [rows]
    if relations == 2:
        owed = first.assign(target=(first.target + 50) % 200, amount=0.5).query("source != target")
        tables.append(owed)
        owes = data["edges"] | {"path": write("owes.csv", owed), "type": "owes"}
        data = {"edges": [data["edges"], owes], "task": TASK | {"relation": "knows"}}
    task = trial_of(data, "trees").training_task
    when = dict(zip(map(frozenset, task.pairs.tolist()), task.split.times, strict=True))
    for edges, evaluation_set in link_trees._folds(task, 0):
        sources, items = evaluation_set.relevant.nonzero()
        answers = map(frozenset, zip(evaluation_set.queries.nodes[sources], items, strict=True))
        start = min(map(when.get, answers))
        expected = Counter()
        for table in tables:
            totals = Counter()
            for row in table[table.when < start].itertuples():
                totals[frozenset((row.source, row.target))] += row.amount
            expected |= totals  # the largest among the relations
        assert sorted(edges.weights) == sorted(2 * list(expected.values()))


@pytest.mark.parametrize(("model", "sampler"), [("trees", "full"), ("ncn", "masked")])
def test_later_rows_change_nothing_that_is_learned(model, sampler):
    def run(edges):
        return trial_of(dataset(edges, time="when"), model, sampler, epochs=2).run()

    edges = friends()[1].sort_values("when", ignore_index=True)
    changed = edges.copy()
    known_links = set(map(frozenset, edges[["source", "target"]].to_numpy()))
    strangers = [(u, u + 100) for u in range(100) if frozenset((u, u + 100)) not in known_links]
    changed.loc[changed.index[-60:], ["source", "target"]] = strangers[:60]
    before, after = run(edges), run(changed)
    assert same_weights(before, after)
    assert before.metadata.test > after.metadata.test


@pytest.mark.parametrize("kind", ["directed", "bipartite"])
@pytest.mark.parametrize(("model", "sampler"), [("trees", "full"), ("ncn", "masked")])
def test_directed_and_bipartite_links_are_learned(model, sampler, kind):
    data = dataset(directed=True) if kind == "directed" else purchase_dataset(purchases(), TASK)
    scores = [
        trial_of(data, *choice, epochs=25).run().metadata.test
        for choice in ((model, sampler), ("popularity",))
    ]
    assert scores[0] > scores[1] + 0.1


def test_the_trees_give_a_far_pair_odds_as_low_as_its_own():
    """Three in ten links are at random, and no path or feature retrieves those."""
    n_nodes = 3000
    edges = friends(n_nodes)[1]
    random = np.random.default_rng(0)
    strays = random.random(len(edges)) < 0.3
    edges.loc[strays, "target"] = random.integers(n_nodes, size=strays.sum())
    model = {"name": "trees", "learning_rate": 0.3, "rounds": 40, "examples": 100_000}
    outputs = fitted_outputs(trial_of(dataset(edges), model), "train-0", np.arange(n_nodes))
    chances = pair_outputs(outputs, random.integers(n_nodes, size=(2000, 2))).sigmoid()
    in_a_fold = 0.85 / link_trees.N_FOLDS * strays.sum() / (n_nodes**2 / 2)
    assert in_a_fold / 5 < chances.median() < 5 * in_a_fold


def test_auto_from_tables_to_lists():
    nodes, edges = friends()
    write("edges.csv", edges.drop(columns="when"))
    write("nodes.csv", nodes.assign(name=[f"<b>={n}" for n in nodes.id]))
    summary = command(
        "graphmill", "init", "nodes.csv", "edges.csv", "--task", "link", "--undirected"
    )
    assert "Shown:    name" in summary
    run_plan(plan_of("study.yaml"))
    scores = {row["model"]: float(row["test"]) for row in results()}
    assert scores["reranker"] >= scores["resource_allocation"] - 0.02 > 0.5

    lists = pd.read_parquet("reports/study/links/recommendations.parquet")
    assert list(lists) == ["id", "type", "rank", "item", "score", "fallback", "name"]
    assert lists.groupby("id")["rank"].apply(list).tolist() == [list(range(1, 11))] * 200
    known_links = set(map(frozenset, edges[["source", "target"]].astype(str).to_numpy()))
    assert not known_links & set(map(frozenset, lists[["id", "item"]].to_numpy()))
    assert (lists.name == "<b>=" + lists["item"]).all()
    page = Path("reports/study/index.html").read_text()
    for words in ("recall at 10", "counts as a miss", "Coverage", "Popularity bias", "&lt;b&gt;="):
        assert words in page

    path = "reports/study/links/model.h5"
    output = command("graphmill", "recommend", path, "--item", "7", "--show", "place")
    output = pd.read_csv(io.StringIO(output))
    assert output["item"].astype(str).tolist() == lists["item"][lists.id == "7"].tolist()
    assert output.place.tolist() == nodes.set_index("id").place[output["item"]].tolist()

    model = graphmill.load(path)
    near = nodes.id[50:54]
    new = model.recommend(edges=pd.DataFrame({"source": 999, "target": near}), items=[999], k=4)
    assert set(new["item"].astype(int)) <= set(nodes.id[42:62]) - set(near)
    pairs = pd.DataFrame(
        {"source": nodes.id[[50, 51, 50]].tolist(), "target": nodes.id[[51, 50, 150]].tolist()}
    )
    both, reverse, far = model.predict(pairs=pairs).score
    assert both == reverse > far


def test_the_report_says_when_it_asks_a_sample(monkeypatch):
    monkeypatch.setattr("graphmill.tasks.base.MAX_TEST_QUERIES", 30)
    run_plan(plan_of(write_study(models=["resource_allocation"], dataset=dataset(), seeds=1)))
    assert "a fixed sample: 30 of the" in Path("reports/study/index.html").read_text()
