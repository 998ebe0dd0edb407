"""The relations and timestamps of edges, and the attributes of PyG graphs, reach the model."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from support.commands import graphmill as command

import graphmill

N_NODES = 300


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def typed_edges():
    """Return nodes and triples. A node's label is the relation of the one edge that it receives."""
    random = np.random.default_rng(0)
    labels = random.integers(2, size=N_NODES)
    nodes = pd.DataFrame({"id": range(N_NODES), "noise": random.random(N_NODES), "y": labels})
    sources = (nodes.id + random.integers(1, N_NODES, N_NODES)) % N_NODES
    relations = np.array(["likes", "owes"])[labels]
    return nodes, pd.DataFrame({"head": sources, "relation": relations, "tail": nodes.id})


def init(*tables, flags, header=True, **keys):
    for number, table in enumerate(tables):
        table.to_csv(f"{number}.csv", index=False, header=header)
    files = (f"{number}.csv" for number in range(len(tables)))
    return command("init", *files, *flags.split(), "--force", "--out", "s.yaml", **keys)


def dataset():
    return next(iter(yaml.safe_load(Path("s.yaml").read_text())["datasets"].values()))


def fit(entry, *models):
    study = {"seeds": 1, "datasets": {"d": entry}}
    study["experiments"] = [{"datasets": ["d"], "models": list(models)}]
    return graphmill.fit(study=study, progress=False)


def pyg_graph(**attributes):
    torch = pytest.importorskip("torch")
    data = pytest.importorskip("torch_geometric.data")
    nodes, edges = typed_edges()
    arrays = {"x": nodes[["noise"]], "y": nodes.y, "edge_index": edges[["head", "tail"]].T}
    return data.Data(**{key: torch.tensor(np.array(a)) for key, a in (arrays | attributes).items()})


def accuracy_on_test_rows(model):
    rows = pd.DataFrame(model.predictions.to_pydict()).query("split == 'test'")
    return (rows.prediction == rows.label).mean()


@pytest.mark.parametrize("task", ["node", "embed"])
@pytest.mark.parametrize("dates", [["2024-01-31", "2024-02-01"], [1706659200, 1706745600]])
def test_init_finds_the_time_of_edges_between_labelled_nodes(task, dates):
    nodes, edges = typed_edges()
    edges = edges[["head", "tail"]].assign(date=np.resize(dates, N_NODES))
    output = init(nodes, edges, flags=f"--label y --task {task}")
    assert dataset()["edges"]["time"] == "date"
    assert "Later edges are in view" in output
    assert "weight" not in output


def test_dates_with_gaps_are_named_and_not_refused():
    nodes, edges = typed_edges()
    edges = edges[["head", "tail"]].assign(
        date=np.resize(["2024-01-31", "", "2024-02-01"], N_NODES)
    )
    output = init(nodes, edges, flags="--label y")
    assert "date, because it holds times, and the model sees every edge" in output
    assert "weight" not in output


@pytest.mark.slow
def test_the_models_do_not_change_the_problem():
    _, edges = typed_edges()
    edges["date"] = pd.date_range("2024-01-01", periods=N_NODES)
    init(edges, flags="--task edge --label relation")
    splits = [
        fit(dataset(), *models).predictions for models in (["constant"], ["constant", "trees"])
    ]
    assert dataset()["task"] == "edge"
    assert splits[0].select(["row", "split"]) == splits[1].select(["row", "split"])


@pytest.mark.parametrize("task", ["link", "recommend"])
@pytest.mark.parametrize("name", ["relation", "r", None])
def test_init_keeps_the_relations_of_triples(task, name):
    _, edges = typed_edges()
    edges = edges.rename(columns={"relation": name or "r"})
    assert "in 2 relations" in init(edges, flags=f"--task {task}", header=bool(name))
    assert dataset()["edges"]["relation"] == (name or "2")


def test_negative_weights_within_one_node_type_are_asked_about():
    nodes, edges = typed_edges()
    edges["weight"] = np.resize([1, -1], N_NODES)
    assert "--weight none" in init(nodes, edges, flags="--label y", succeeds=False)
    assert "Not used: weight" in init(nodes, edges, flags="--label y --weight none")


def test_a_rare_spelling_is_no_relation_of_its_own():
    _, edges = typed_edges()
    edges.loc[:1, "relation"] = ["Likes", "owes."]
    assert "in 2 relations" in init(edges, flags="--task link")


@pytest.mark.slow
@pytest.mark.parametrize("chosen", [None, "owes"])
def test_links_of_all_relations_or_of_one_are_predicted(chosen):
    _, edges = typed_edges()
    init(edges, flags="--task link --directed" + (f" --relation {chosen}" if chosen else ""))
    model = fit(dataset(), "popularity")
    wanted = edges.query("relation == @chosen") if chosen else edges
    links = model.predictions.to_pandas().query("linked")
    assert sorted(links.target.astype(int)) == list(wanted["tail"])
    source = wanted["head"].mode()[0]
    lists = model.recommend(items=[source], k=N_NODES)["item"].to_pylist()
    assert set(map(int, lists)) == set(range(N_NODES)) - {
        source,
        *wanted["tail"][wanted["head"] == source],
    }


def test_numbered_relations_of_labelled_edges_are_a_category():
    _, edges = typed_edges()
    edges = edges.assign(relation=np.arange(N_NODES) % 30, y=np.arange(N_NODES) % 2)
    assert "relation (category)" in init(edges, flags="--task edge --label y")


@pytest.mark.slow
@pytest.mark.parametrize("attribute", ["edge_type", "node_type", "pos"])
def test_a_saved_pyg_graph_keeps_its_attributes(attribute):
    labels = typed_edges()[0].y.to_numpy() ^ (np.arange(N_NODES) % 10 == 0)  # right 9 times in 10
    values = np.outer(labels, [1.0, -1.0]) if attribute == "pos" else labels
    graphmill.save_graph("g.h5", pyg_graph(**{attribute: values}))
    assert accuracy_on_test_rows(fit({"graph": "g.h5"}, "trees")) > 0.75


@pytest.mark.slow
def test_fit_splits_a_pyg_graph_by_its_times_and_names_what_it_cannot_use(caplog):
    graph = pyg_graph(edge_type=typed_edges()[0].y, edge_time=range(N_NODES), train_idx=[1, 2])
    model = graphmill.fit(graph, task="link", time_limit=1, progress=False)
    links = pd.DataFrame(model.predictions.to_pydict()).query("linked and split == 'test'")
    assert sorted(links.target) == list(range(270, N_NODES))
    assert "train_idx" in caplog.text


def test_save_graph_takes_a_data_set_of_one_graph_and_refuses_one_of_several():
    datasets = pytest.importorskip("torch_geometric.datasets")
    graphmill.save_graph("g.h5", datasets.KarateClub())
    with pytest.raises(graphmill.GraphmillError, match="`fit` also takes"):
        graphmill.save_graph("g.h5", datasets.FakeDataset(3))


@pytest.mark.slow
def test_columns_may_be_named_by_numbers():
    nodes, edges = typed_edges()
    nodes = nodes.set_axis(range(3), axis=1)
    model = graphmill.fit(nodes, edges, label=2, id=0, directed=True, time_limit=1, progress=False)
    assert model.predictions["label"].tolist() == nodes[2].tolist()


def test_a_function_as_the_metric_is_refused_by_name():
    metrics = pytest.importorskip("sklearn.metrics")
    with pytest.raises(graphmill.GraphmillError, match=r"metric.*f1_score"):
        graphmill.fit(*typed_edges(), label="y", metric=metrics.f1_score)
