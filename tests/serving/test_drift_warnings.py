"""`predict` names a column whose new values are grossly unlike those of training."""

import numpy as np
import pandas as pd
import pytest

import graphmill


def customers(start, count):
    random = np.random.default_rng(start)
    days = pd.to_timedelta(start + np.arange(count), "D")
    return pd.DataFrame(
        {
            "id": [f"c{number}" for number in range(start, start + count)],
            "amount": random.lognormal(3, 1, count).round(2),
            "refund": random.lognormal(2, 0.5, count).round(2) * (random.random(count) < 0.3),
            "celsius": random.uniform(5, 30, count).round(1),
            "year": 2020 + (start + np.arange(count)) // 200,
            "joined": pd.Timestamp("2020-01-01") + days,
            "element": random.choice(["C", "N", "O"], count),
            "label": random.choice(["a", "b"], count),
        }
    )


def payments(nodes):
    random = np.random.default_rng(len(nodes))
    targets = [f"c{number}" for number in random.integers(0, 400, len(nodes))]
    paid = random.lognormal(3, 0.5, len(nodes)).round(2)
    return pd.DataFrame({"source": nodes["id"], "target": targets, "paid": paid})


def embeddings(count):
    return np.random.default_rng(count).normal(size=(count, 8))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    nodes = customers(0, 400)
    entry = {
        "nodes": {"path": nodes, "label": "label", "feature_file": embeddings(400)},
        "edges": {"path": payments(nodes), "weight": "paid"},
    }
    experiment = {"datasets": ["d"], "models": ["gcn"], "training": {"epochs": 2}}
    study = {"seeds": 1, "datasets": {"d": entry}, "experiments": [experiment]}
    path = tmp_path_factory.mktemp("drift") / "model.h5"
    graphmill.fit(study=study, progress=False).save(path)
    return graphmill.load(path)


@pytest.fixture
def warnings(model, caplog):
    def predict(nodes, edges=None, matrix=None):
        caplog.clear()
        edges = payments(nodes) if edges is None else edges
        model.predict(
            nodes, edges, feature_file=embeddings(len(nodes)) if matrix is None else matrix
        )
        return [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]

    return predict


def test_ordinary_rows_and_later_dates_raise_no_warning(warnings):
    later = customers(1000, 300)
    later.loc[0, ["amount", "element"]] = None
    for rows in (later, later[:7], later[7:10], *(later[row : row + 1] for row in range(30))):
        assert warnings(rows) == []


@pytest.mark.parametrize(
    ("column", "change", "words"),
    [
        ("amount", lambda values: 100 * values, "Check its unit"),
        ("amount", lambda values: values / 100, "Check its unit"),
        ("refund", lambda values: 100 * values, "Check its unit"),
        ("celsius", lambda values: 1.8 * values + 32, "Check its unit"),
        ("amount", lambda values: None, "100% of the rows are empty"),
        ("joined", lambda values: None, "100% of the rows are empty"),
        ("element", lambda values: None, "100% of the rows are empty"),
        ("element", lambda values: values.mask(values.index < 5, "Se"), "such as 'Se'"),
    ],
)
def test_a_gross_change_names_its_column_and_no_other(warnings, column, change, words):
    later = customers(400, 50)
    (message,) = warnings(later.assign(**{column: change(later[column])}))
    assert f"column {column!r}" in message
    assert words in message


def test_one_row_far_outside_the_training_range_is_named(warnings):
    (message,) = warnings(customers(400, 1).assign(celsius=2150))
    assert "'celsius': the median value is 2,150" in message


def test_weights_and_feature_matrices_are_checked(warnings):
    later = customers(400, 50)
    edges = payments(later)
    (message,) = warnings(later, edges.assign(paid=100 * edges["paid"]))
    assert "column 'paid'" in message
    (message,) = warnings(later, matrix=255 * embeddings(50))
    assert "feature_file" in message


def test_evaluate_reports_a_small_shift_of_a_matrix_and_of_weights_but_no_later_dates(model):
    later = customers(400, 300)
    edges = payments(later)

    def drifting(nodes, edges, matrix):
        drift = model.evaluate(nodes, edges, feature_file=matrix).drift
        return set(drift.query("verdict == 'drift'")["column"]) - {"(degree)", "year"}

    assert drifting(later, edges, embeddings(300)) == set()
    earlier = later.assign(joined=pd.Timestamp("2019-01-01"))
    changed = drifting(earlier, edges.eval("paid = 1.5 * paid"), embeddings(300) + 0.3)
    assert changed == {"joined", "paid", "(feature matrix)"}
