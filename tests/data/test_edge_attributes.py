"""The relations and timestamps of edges, and the attributes of PyG graphs, reach the model."""

import numpy as np
import pandas as pd
import pytest
from support.commands import graphmill as command
from support.questions import written_dataset

import graphmill

pytestmark = pytest.mark.usefixtures("folder")

N_NODES = 300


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
    return command("init", *files, *flags.split(), "--force", **keys)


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


def accuracy_on_test_rows(model, labels):
    rows = model.predictions.to_pandas().query("split == 'test'")
    return (rows.prediction.astype(int) == labels[rows.id.astype(int)]).mean()


@pytest.mark.parametrize("task", ["", "--task embed"], ids=["node", "embed"])
@pytest.mark.parametrize("dates", [["2024-01-31", "2024-02-01"], [1706659200, 1706745600]])
def test_init_finds_the_time_of_edges_between_labelled_nodes(task, dates):
    nodes, edges = typed_edges()
    edges = edges[["head", "tail"]].assign(date=np.resize(dates, N_NODES))
    output = init(nodes, edges, flags=f"--label y {task}")
    assert "weight" not in output
    assert written_dataset()["edges"]["time"] == "date"
    assert "Later edges are in view" in output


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
        fit(written_dataset(), *models).predictions
        for models in (["constant"], ["constant", "trees"])
    ]
    assert written_dataset()["task"] == "edge"
    assert splits[0].select(["row", "split"]) == splits[1].select(["row", "split"])


@pytest.mark.parametrize(
    ("edge_keys", "keys", "model", "remedy"),
    [
        ({"label": "relation"}, {}, "trees", "task: forecast"),
        ({"source_type": "user", "target_type": "item"}, {"task": "recommend"}, "auto", "query"),
    ],
    ids=["trees", "auto"],
)
def test_a_study_must_name_the_problem_that_a_model_would_imply(edge_keys, keys, model, remedy):
    edges = typed_edges()[1].assign(date=pd.date_range("2024-01-01", periods=N_NODES))
    edges = pd.concat([edges.assign(head=(edges.index + shift) % 30) for shift in range(3)])
    table = {"path": edges, "source": "head", "target": "tail", "time": "date"} | edge_keys
    with pytest.raises(graphmill.GraphmillError, match=remedy):
        fit({"edges": table} | keys, model)


def test_init_keeps_the_relations_between_a_source_and_a_target():
    edges = typed_edges()[1].set_axis(["source", "relation", "target"], axis=1)
    edges["relation"] = [f"r{row % 46}" for row in edges.index]
    output = init(edges[["source", "target", "relation"]], flags="--task link")
    assert written_dataset()["edges"].get("relation") == "relation"
    assert "in 46 relations" in output


@pytest.mark.parametrize("task", ["link", "recommend"])
@pytest.mark.parametrize("name", ["relation", "r", None])
def test_init_keeps_the_relations_of_triples(task, name):
    _, edges = typed_edges()
    edges = edges.rename(columns={"relation": name or "r"})
    assert "in 2 relations" in init(edges, flags=f"--task {task}", header=bool(name))
    assert written_dataset()["edges"]["relation"] == (name or "2")


def test_negative_weights_within_one_node_type_are_asked_about():
    nodes, edges = typed_edges()
    edges["weight"] = np.resize([1, -1], N_NODES)
    assert "--weight none" in init(nodes, edges, flags="--label y", succeeds=False)
    assert "Not used: weight" in init(nodes, edges, flags="--label y --weight none")


@pytest.mark.parametrize("task", ["--label y", "--task link"])
def test_a_weight_column_of_words_can_be_left_out(task):
    nodes, edges = typed_edges()
    edges = edges[["head", "tail"]].assign(weight=np.resize(["heavy", "light"], N_NODES))
    init(nodes, edges, flags=f"{task} --weight none")
    assert "weight" not in written_dataset()["edges"]


def test_a_rare_spelling_is_no_relation_of_its_own():
    _, edges = typed_edges()
    edges.loc[:1, "relation"] = ["Likes", "owes."]
    assert "in 2 relations" in init(edges, flags="--task link")


@pytest.mark.slow
@pytest.mark.parametrize("chosen", [None, "owes"])
def test_links_of_all_relations_or_of_one_are_predicted(chosen):
    _, edges = typed_edges()
    init(edges, flags="--task link --directed" + (f" --relation {chosen}" if chosen else ""))
    model = fit(written_dataset(), "popularity")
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
    assert (
        accuracy_on_test_rows(fit({"graph": "g.h5"}, "trees"), typed_edges()[0].y.to_numpy()) > 0.75
    )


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
