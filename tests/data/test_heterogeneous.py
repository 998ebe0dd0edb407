"""Graphs with several types: from tables, from the catalogue, and as the models read them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.studies import jobs_of, plan_of, run_plan, write_study
from support.tables import write
from support.typed import TYPED, purchase_dataset, purchases, trial_of

from graphmill.errors import GraphmillError
from graphmill.graph.flatten import flatten
from graphmill.graph.record import Role
from graphmill.storage.artifact import Artifact
from graphmill.storage.graphs import read_graph

pytestmark = pytest.mark.usefixtures("folder")


def ingested(dataset):
    plan = run_plan(plan_of(write_study(models=["mlp"], dataset=dataset)), "download", "ingest")
    return read_graph(jobs_of(plan, "ingest")[0].output)


def library(**changes):
    """Authors and papers share the ids 1 and 2. Venues have no table."""
    files = {
        "authors": "id,age,field\n2,30,b\n1,50,a\n3,40,\n",
        "papers": "id,pages,field\n1,10,b\n2,12,c\n",
        "wrote": "author,paper,day\n1,2,2020-03-01\n2,1,2021-01-01\n1,2,2019-03-01\n",
        "at": "paper,venue\n1,kdd\n2,www\n",
    } | changes
    path = {name: write(f"{name}.csv", text) for name, text in files.items()}
    return {
        "nodes": [
            {"path": path["authors"], "type": "author", "label": "field"},
            {"path": path["papers"], "type": "paper", "label": "field"},
        ],
        "edges": [
            {"path": path["wrote"], "source_type": "author", "target_type": "paper", "time": "day"},
            {"path": path["at"], "source_type": "paper", "target_type": "venue", "type": "at"},
        ],
    }


def test_typed_tables_keep_ids_features_and_labels_apart_by_type():
    graph = ingested(library())
    ids = {name: nodes.ids.to_pylist() for name, nodes in graph.node_types.items()}
    assert ids == {"author": ["1", "2", "3"], "paper": ["1", "2"], "venue": ["kdd", "www"]}
    wrote = graph.events("author-paper")
    days = wrote.times.astype("datetime64[D]").astype(str)
    rows = sorted(zip(*wrote.pairs().T, days, strict=True))
    assert [row for row in rows if row[0]] == [(1, 3, "2021-01-01")]
    assert [row[:2] for row in rows] == [(0, 4), (0, 4), (1, 3)]
    assert rows[0][2] == "2019-03-01"
    flat = flatten(graph)
    assert [flat.nodes.classes[n] if n >= 0 else "" for n in flat.nodes.labels] == [
        *("a", "b", "", "b", "c", "", "")
    ]
    expected = np.zeros((7, 7))
    expected[[0, 1, 3, 4], [4, 3, 5, 6]] = 1
    assert np.array_equal(flat.edges.to_scipy().toarray(), expected + expected.T)
    used = (flat.nodes.features != 0).toarray()
    assert [set(graph.types[column]) for column in used.T] == [{0}, {1}, {2}, {2}]


def test_the_order_of_rows_changes_neither_the_nodes_nor_the_merged_edges():
    def content(table):
        plan = plan_of(write_study(models=["mlp"], dataset=purchase_dataset(table, "edge")))
        arrays = Artifact(jobs_of(run_plan(plan, "ingest"), "ingest")[0].output).arrays
        return {name: arrays[name].tobytes() for name in arrays if "/events/" not in name}

    table = purchases()
    assert content(table) == content(table.sample(frac=1, random_state=0)) != content(table[1:])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"wrote": "author,paper,day\n1,3,2020-01-01\n"},
            "row 2, column 'paper': '3' is not an id",
        ),
        ({"wrote": "author,paper,day\n1,2,\n2,1,2020-01-01\n"}, "row 2, column 'day'.* no time"),
        ({"wrote": "author,paper,day\n1,2,soon\n"}, "row 2, column 'day': 'soon' is not a date"),
        ({"at": "paper,venue\n"}, "at.csv has no rows, and so there is no venue"),
        ({"at": "paper,venue,year\n1,kdd,1\n"}, "cannot identify the source and target"),
    ],
)
def test_faults_in_typed_tables_name_their_place(changes, message):
    with pytest.raises(GraphmillError, match=message):
        ingested(library(**changes))


def test_faults_in_typed_settings_name_their_place():
    dataset = library()
    dataset["nodes"][1]["type"] = "papers"
    with pytest.raises(GraphmillError, match=r"nodes\[1\]: no edge table has 'papers'"):
        ingested(dataset)
    dataset["nodes"][1]["type"] = "author"
    with pytest.raises(GraphmillError, match="two tables are of the type 'author'"):
        ingested(dataset)
    with pytest.raises(GraphmillError, match="a `relation` to predict: author-paper, at"):
        trial_of(library() | {"task": "link"}, "gcn")


def test_an_edge_table_alone_is_a_graph_for_links():
    study = write_study(models=["gcn"], dataset={"edges": {"path": write("e.txt", "1 2\n2 10\n")}})
    plan = run_plan(plan_of(study), "ingest")
    assert jobs_of(plan, "train")[0].settings.task.name == "link"
    assert read_graph(jobs_of(plan, "ingest")[0].output).nodes.ids.to_pylist() == ["1", "2", "10"]


@pytest.mark.parametrize(
    ("name", "nodes", "edges"),
    [
        ("movielens-small", [610, 9742], [100_836]),
        ("hetero-acm", [4019, 7167, 60], [13_407, 4019]),
        ("hetero-dblp", [14_328, 4057, 20, 7723], [19_645, 14_328, 85_810]),
    ],
)
def test_catalogue_graphs_have_their_published_sizes(mirror, name, nodes, edges):
    graph = ingested({"from": name})
    assert list(map(len, graph.node_types.values())) == nodes
    assert [len(relation.edges.indices) // 2 for relation in graph.relations.values()] == edges


def test_academic_validates_on_training_authors_and_hides_the_future(mirror):
    graph = ingested({"from": "academic"})
    assert list(map(len, graph.node_types.values())) == [20_171, 13_250, 18]
    roles = graph.node_types["author"].splits["public"][0]
    assert np.bincount(roles)[1:].tolist() == [900, 225, 10_235]
    listed = np.loadtxt(next(Path(mirror).rglob("a_class_train.txt")), int, delimiter=",")[:, 0]
    taught = graph.node_types["author"].ids.filter((roles > 0) & (roles < Role.TEST))
    assert sorted(map(int, taught.to_pylist())) == sorted(listed)
    flat = flatten(graph).edges
    joined = set(zip(graph.types[flat.indices], graph.types[flat.targets()], strict=True))
    assert joined == {(0, 1), (1, 0), (1, 1), (1, 2), (2, 1)}
    assert "venue" not in ingested({"from": "academic", "options": {"venues": False}}).node_types


def test_predictions_are_for_the_labelled_type_and_embeddings_for_all():
    run_plan(plan_of(write_study(models=["sage"], dataset=TYPED, seeds=1)))
    predictions, embeddings = (
        pd.read_parquet(f"reports/study/small/{name}.parquet")
        for name in ("predictions", "embeddings")
    )
    assert list(predictions)[:5] == ["id", "prediction", "confidence", "split", "type"]
    assert predictions["type"].tolist() == ["customer"] * 150
    assert embeddings["type"].value_counts().to_dict() == {
        "customer": 150,
        "product": 80,
        "brand": 20,
    }


@pytest.mark.slow
def test_transfer_tests_on_a_type_whose_labels_training_never_reads():
    table = purchases()
    dataset = purchase_dataset(table, {"name": "node", "transfer_to": "item"})
    users = pd.DataFrame({"id": [f"u{n}" for n in range(60)], "taste": np.arange(60) % 4})
    dataset["nodes"] = [
        {"path": "items.csv", "type": "item", "label": "taste"},
        {"path": write("users.csv", users), "type": "user", "label": "taste"},
    ]

    def run(shift, model):
        tastes = (np.arange(40) + shift) % 4
        write("items.csv", pd.DataFrame({"id": [f"{n:03}" for n in range(40)], "taste": tastes}))
        return trial_of(dataset, model, epochs=80, keep="last", patience=None).run()

    right, wrong, unmatched = run(0, "ktn"), run(1, "ktn"), run(0, {"name": "ktn", "matching": 0})
    assert all(np.array_equal(right.weights[name], wrong.weights[name]) for name in right.weights)
    assert right.metadata.test > 0.8 > 0.6 > unmatched.metadata.test
    assert wrong.metadata.test < 0.2
    assert wrong.metadata.validation == right.metadata.validation > unmatched.metadata.validation
