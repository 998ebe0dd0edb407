"""Every kind of estimator is saved whole, and scores new rows."""

import numpy as np
import pandas as pd
import pytest
from support.commands import graphmill
from support.graphs import relation
from support.studies import plan_of, run_plan, write_study
from support.tables import own_dataset, shop, write
from support.typed import trial_of

from graphmill.graph.matching import NodeMatching
from graphmill.graph.record import Role, is_known

pytestmark = pytest.mark.usefixtures("folder")

MODEL = "reports/study/small/model.h5"


def train(dataset, model, epochs=40):
    study = write_study(models=[model], dataset=dataset, seeds=1, training={"epochs": epochs})
    run_plan(plan_of(study), "ingest", "split", "precompute", "train", "export")
    return pd.read_csv("reports/study/small/predictions.csv", index_col="id")


def predict(*arguments, succeeds=True):
    stdout = graphmill("predict", MODEL, *arguments, "--out", "out.csv", succeeds=succeeds)
    return pd.read_csv("out.csv", index_col="id") if succeeds else stdout


def old_and_new():
    """The shop with 180 customers, and files with the 18 that came later."""
    nodes, edges = shop(198)
    old = edges.isin(set(nodes.id[:180])).all(axis=1)
    new = nodes[180:]
    files = ("--nodes", write("new.csv", new.drop(columns="label")))
    return nodes[:180], edges[old], new, (*files, "--edges", write("links.csv", edges[~old]))


@pytest.mark.parametrize(
    ("model", "node_keys"),
    [
        ("label_propagation", {}),
        ("planetoid", {}),
        ("gcn", {"features": []}),
        ({"name": "sage", "learn_ids": True}, {}),
        ({"name": "hetgnn", "contents": 16, "width": 16}, {}),
    ],
    ids=str,
)
def test_a_model_that_knows_its_nodes_scores_new_ones_through_their_neighbours(model, node_keys):
    nodes, edges, new, files = old_and_new()
    predictions = train(own_dataset(nodes, edges, node_keys), model)
    assert (predict(*files).prediction.to_numpy() == new.label).mean() > 0.85
    again = predict("--nodes", "nodes.csv")
    pd.testing.assert_frame_equal(again, predictions.drop(columns=["split", "label"]), atol=1e-5)
    assert "none of these ids" in predict(*files[:2], succeeds=False)


def test_deepwalk_puts_a_new_node_among_its_neighbours():
    nodes, edges, new, files = old_and_new()
    train(own_dataset(nodes, edges, task="embed"), {"name": "deepwalk", "embedding": 16})
    centres = predict("--nodes", "nodes.csv").groupby(nodes.label.to_numpy()).mean()
    assert (predict(*files) @ centres.T).idxmax(axis=1).tolist() == new.label.tolist()


@pytest.mark.parametrize("model", ["sage", "hetgnn"])
def test_a_typed_model_scores_new_rows(model):
    """Only its products tell a buyer's segment, and only the shelves of some tell the products."""
    random = np.random.default_rng(0)
    buyers = pd.DataFrame(
        {"id": range(150), "age": random.normal(size=150), "label": [*"abc"] * 50}
    )
    products = pd.DataFrame({"id": range(33), "shelf": ["toys", "tools", "tea"] * 11})
    bought = pd.DataFrame({"buyer": np.repeat(range(150), 4)})
    bought["product"] = bought.buyer % 3 + 3 * random.integers(10, size=600)
    # Half of the new buyers take nothing but new products.
    bought["product"] = np.where(bought.buyer >= 135, 30 + bought.buyer % 3, bought["product"])
    ends = {"source_type": "buyer", "target_type": "product"}
    dataset = {
        "nodes": [
            {"path": write("buyers.csv", buyers[:120]), "type": "buyer", "label": "label"},
            {"path": write("products.csv", products[:30]), "type": "product"},
        ],
        "edges": {"path": write("bought.csv", bought[:480]), **ends},
    }
    predictions = train(dataset, model, epochs=60)
    again = predict("--nodes", "buyer=buyers.csv")
    pd.testing.assert_frame_equal(again, predictions[again.columns], atol=1e-5)

    new_buyers = write("b.csv", buyers[120:].drop(columns="label"))
    files = [
        "--nodes",
        f"product={write('p.csv', products[30:])}",
        "--edges",
        write("e.csv", bought[480:]),
    ]
    assert "as in --nodes buyer=FILE" in predict(*files, "--nodes", new_buyers, succeeds=False)
    overwriting = ("predict", MODEL, "--nodes", "buyer=b.csv", "--out", "b.csv", "--force")
    assert "is also an input" in graphmill(*overwriting, succeeds=False)
    table = predict(*files, "--nodes", f"buyer={new_buyers}")
    assert table.index.tolist() == list(range(120, 150))
    assert set(table["type"]) == {"buyer"}
    assert (table.prediction == buyers.label[120:]).mean() > 0.9


def test_a_new_node_inherits_from_the_nearest_trained_nodes_of_its_type():
    # 3 is beside 0 and 1, and 4 only beside 3. 5 is of the type of 2, and 6 is alone.
    edges = relation(7, [(3, 0), (3, 1), (3, 2), (4, 3), (5, 3)])
    matching = NodeMatching(
        edges, np.array([0, 0, 1, 0, 0, 1, 0]), np.array([1, 0, 2, -1, -1, -1, -1]), 3
    )
    halves = [0.5, 0.5, 0]
    expected = [[0, 1, 0], [1, 0, 0], [0, 0, 1], halves, halves, [0, 0, 1], [0, 0, 0]]
    assert matching.imputation.toarray().tolist() == expected


@pytest.mark.parametrize("task", ["node", "link", "edge"])
def test_an_estimator_is_given_no_test_label(task):
    nodes, edges = shop()
    dataset = own_dataset(nodes, edges.assign(kind=[*"xy"] * 400), {}, {"label": "kind"}, task=task)
    trial = trial_of(dataset, "gcn")
    whole, given = trial.task.split, trial.training_task.split
    assert Role.TEST in whole.roles
    assert Role.TEST not in given.roles
    assert is_known(given.labels).sum() == np.isin(whole.roles, [Role.TRAIN, Role.VALIDATION]).sum()
