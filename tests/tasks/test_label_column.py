"""The true label, as the last column of the table of predictions."""

import numpy as np
import pandas as pd
import pytest
from support import databases
from support.studies import plan_of, run_plan, write_study
from support.tables import own_dataset, shop

from graphmill.tasks.objectives.regression import Regression

pytestmark = pytest.mark.usefixtures("folder")


def predictions(dataset, model="constant", sampler="full"):
    keys = {"dataset": dataset, "seeds": 1, "training": {"epochs": 2}}
    run_plan(plan_of(write_study(models=[model], samplers=[sampler], **keys)))
    table = pd.read_parquet("reports/study/small/predictions.parquet")
    assert table.columns[-1] == "label"
    return table


def with_nulls(column):
    return [None if pd.isna(value) else value for value in column]


@pytest.mark.parametrize(
    ("values", "keys", "task"),
    [
        (["a", "b", "c", None], {}, "node"),
        (["a", "b", "c", None], {}, "embed"),
        (["a;b", "b", "a;b;c", None], {"separator": ";"}, "node"),
        ([-1.5, 0.1, 7.0, None], {"label_kind": "regression"}, "node"),
        ([100.0, 0.1, 19.99, None], {"label_kind": "regression", "logarithm": True}, "node"),
    ],
)
def test_a_nodes_label_is_as_its_table_has_it(values, keys, task):
    nodes, edges = shop(120)
    nodes["label"] = values * 30
    table = predictions(own_dataset(nodes, edges, keys, task=task), "gcn")
    assert with_nulls(table.set_index("id").label[nodes.id]) == values * 30
    assert table.label.dtype == table.prediction.dtype


def test_a_node_to_which_no_label_applies_differs_from_an_unknown_one():
    nodes, edges = shop(120)
    nodes["label"] = ["a;b", "b", ";", None] * 30
    table = predictions(own_dataset(nodes, edges, {"separator": ";"}))
    assert with_nulls(table.set_index("id").label[nodes.id]) == ["a;b", "b", "", None] * 30


def test_an_edges_label_is_that_of_its_row():
    nodes, edges = shop(120)
    labels = np.random.default_rng(0).choice(["good", "bad", None], len(edges)).tolist()
    edges["verdict"] = labels
    dataset = own_dataset(nodes.drop(columns="label"), edges, {"label": None}, {"label": "verdict"})
    table = predictions(dataset)
    assert table.columns[-2] == "row"
    # Rows are numbered as in a spreadsheet, where the header is row 1.
    assert with_nulls(table.label) == [labels[row - 2] for row in table.row]


def test_a_graphs_label_is_that_of_its_row():
    graphs = pd.DataFrame({"id": range(40), "label": ["x", "y", "y", None] * 10})
    graphs.to_csv("graphs.csv", index=False)
    nodes = pd.DataFrame({"id": range(80), "part_of": np.arange(80) // 2, "x": np.arange(80) % 3})
    edges = pd.DataFrame({"source": range(0, 80, 2), "target": range(1, 80, 2)})
    keys = {"graphs": {"path": "graphs.csv", "label": "label"}, "split": {"train": 0.6}}
    dataset = own_dataset(nodes, edges, {"label": None, "graph": "part_of"}, **keys)
    table = predictions(dataset, "gin", "minibatch")
    assert with_nulls(table.set_index("id").label[graphs.id.astype(str)]) == with_nulls(
        graphs.label
    )


def test_a_forecasts_label_is_that_of_its_row():
    tables = databases.shop()
    orders = tables["orders"]
    orders.loc[::7, "label"] = None
    run_plan(plan_of(databases.write(tables, databases.dataset("nodes"), ["constant"])))
    table = pd.read_parquet("reports/study/shop/predictions.parquet")
    assert table.columns[-1] == "label"
    assert with_nulls(table.set_index("id").label[orders.name]) == with_nulls(orders.label)


def test_a_label_comes_back_exactly_from_its_logarithm():
    prices = np.random.default_rng(0).integers(1, 10**11, 10_000) / 100
    assert Regression(0, 1, True).label_column(np.log(prices)).to_pylist() == prices.tolist()
    extremes = np.array([1e-30, np.pi, 1e300])
    column = Regression(0, 1, True).label_column(np.log(extremes))
    np.testing.assert_allclose(column, extremes, rtol=1e-12)
