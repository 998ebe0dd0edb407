"""A regression's intervals cover fresh labels at the requested rate, in every task."""

import logging
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support.blocks import block_edges, block_nodes, fit_nodes, fit_quickly, predict_new
from support.commands import graphmill as command

import graphmill
from graphmill.storage.models import read_model, write_model

NODES = block_nodes(2000, seed=0)
EDGES = block_edges(NODES, NODES, 8, seed=1)
TREES = [{"name": "trees", "rounds": 60, "graph": False}]
NUMBER = {"label_kind": "regression"}


@pytest.fixture(scope="module")
def model():
    return fit_nodes(NODES, EDGES, "value", NUMBER)


def coverage(answers, labels):
    assert (answers.lower <= answers.prediction).all()
    assert (answers.prediction <= answers.upper).all()
    return ((answers.lower <= labels) & (labels <= answers.upper)).mean()


def width(answers):
    return (answers.upper - answers.lower).mean()


def fit_columns(make_labels, n_nodes=3000, keys=None, **options):
    """Fit to labels that depend on a uniform `x` alone, and answer for as many fresh rows."""
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"id": range(2 * n_nodes), "x": random.random(2 * n_nodes)})
    rows["y"] = make_labels(rows.x.to_numpy(), random)
    edges = pd.DataFrame({"source": range(n_nodes - 1), "target": range(1, n_nodes)})
    keys = NUMBER | (keys or {})
    model = fit_nodes(rows[:n_nodes], edges, "y", keys, models=TREES, **options)
    fresh = rows[n_nodes:]
    return model, model.predict(fresh[["id", "x"]], join=True).join(fresh[["x", "y"]])


def test_new_nodes_are_covered_at_each_degree_by_wider_intervals_at_low_ones(model):
    widths = []
    for degree in (1, 16):
        answers = predict_new(model, NODES, degree)
        assert coverage(answers, answers.value) == pytest.approx(0.9, abs=0.06)
        widths.append(width(answers))
    assert widths[0] > 1.5 * widths[1]


def test_the_coverage_can_be_chosen(model):
    answers = predict_new(model, NODES, 16, n_new=600, coverage=0.5)
    assert coverage(answers, answers.value) == pytest.approx(0.5, abs=0.08)
    for wrong in (0, 1, 90, float("nan"), "most"):
        with pytest.raises(graphmill.GraphmillError, match="`coverage`"):
            model.predict(NODES[:1], coverage=wrong)


def test_the_command_writes_the_intervals_and_replaces_its_own_file(model, folder):
    model.save("model.h5")
    NODES[:50].to_csv("nodes.csv", index=False)
    widths = []
    for flags in ([], ["--coverage", 0.99]):
        command("predict", "model.h5", "--nodes", "nodes.csv", "--out", "out.csv", *flags)
        widths.append(width(pd.read_csv("out.csv")))
    assert widths[0] == pytest.approx(width(model.predict(NODES[:50])))
    assert widths[1] > 1.2 * widths[0]


def reported_coverage(model, folder):
    model.report(folder / "report.html")
    page = (folder / "report.html").read_text(encoding="utf-8")
    (quoted,) = re.findall(r"intervals cover ([\d.]+) % of the [\d,]+ test examples", page)
    return float(quoted) / 100


def test_the_report_gives_the_coverage(model, folder):
    assert reported_coverage(model, folder) == pytest.approx(0.9, abs=0.02)


def test_the_test_labels_set_the_width_and_change_no_prediction():
    nodes = NODES[:200].assign(part=np.tile(["train", "train", "validation", "test"], 50))
    edges = EDGES[EDGES.isin(set(nodes.id)).all(axis=1)]

    def exported(labels):
        keys = {"split": "part", **NUMBER}
        return fit_nodes(nodes.assign(value=labels), edges, "value", keys).predictions

    before, after = exported(nodes.value), exported(nodes.value + 100 * (nodes.part == "test"))
    assert before.prediction.equals(after.prediction)
    assert width(after) > 5 * width(before)


@pytest.mark.parametrize("refit", [False, True])
def test_intervals_follow_the_errors_and_keep_a_sum_non_negative(refit):
    _, answers = fit_columns(lambda x, r: r.poisson(8 * x) * r.gamma(4, 5, len(x)), refit=refit)
    low, high = answers[answers.x < 0.25], answers[answers.x > 0.75]
    assert coverage(answers, answers.y) == pytest.approx(0.9, abs=0.035)
    assert coverage(high, high.y) == pytest.approx(0.9, abs=0.06)
    assert width(high) > 3 * width(low)
    assert answers.lower[answers.prediction >= 0].min() == 0


def test_ratings_stay_within_their_scale():
    _, answers = fit_columns(lambda x, r: r.normal(1.5 + 3 * x).round().clip(1, 5), 500)
    assert (answers.lower.min(), answers.upper.max()) == (1, 5)


def test_a_logarithm_gives_intervals_in_the_labels_units():
    _, answers = fit_columns(lambda x, r: r.lognormal(6 * x), keys={"logarithm": True})
    assert coverage(answers, answers.y) == pytest.approx(0.9, abs=0.035)
    assert answers.lower.min() > 0


def test_too_few_test_rows_give_unbounded_intervals(caplog):
    with caplog.at_level(logging.WARNING, "graphmill"):
        model, answers = fit_columns(lambda x, r: r.normal(x), n_nodes=30)
    assert "needs 9 test examples, and the model had 6" in caplog.text
    assert np.isinf(answers[["lower", "upper"]]).all(axis=None)
    assert np.isinf(model.predictions.upper).all()
    assert np.isfinite(width(model.predict(answers[["id", "x"]], coverage=0.8)))


def test_an_older_model_and_a_classifier_refuse_a_coverage(model, folder):
    model.save("model.h5")
    stored = read_model("model.h5")
    target = {key: value for key, value in stored.metadata.target.items() if key != "intervals"}
    metadata = stored.metadata.model_copy(update={"target": target})
    write_model("old.h5", replace(stored, metadata=metadata))
    old = graphmill.load("old.h5")
    assert "lower" not in old.predict(NODES[:1])
    with pytest.raises(graphmill.GraphmillError, match="without intervals"):
        old.predict(NODES[:1], coverage=0.9)
    with pytest.raises(graphmill.GraphmillError, match="only to a regression"):
        fit_nodes(NODES, EDGES[:100], "side", models=TREES).predict(NODES[:1], coverage=0.9)


def test_edges_are_covered():
    random = np.random.default_rng(0)
    x = NODES.set_index("id").x
    rows = EDGES.assign(y=x[EDGES.source].to_numpy() + random.normal(size=len(EDGES)))
    edges = {"path": rows[::2], "label": "y", "directed": True, **NUMBER}
    model = fit_quickly({"nodes": {"path": x.reset_index()}, "edges": edges, "task": "edge"})
    assert coverage(model.predict(pairs=EDGES[1::2]), rows.y[1::2]) == pytest.approx(0.9, abs=0.035)
    test = model.predictions.query("split == 'test'")
    assert coverage(test, test.label) == pytest.approx(0.9, abs=0.02)


def test_graphs_are_covered():
    random = np.random.default_rng(0)
    graph = np.arange(3000).repeat(3)
    nodes = pd.DataFrame({"id": range(9000), "graph": graph, "x": random.normal(size=9000)})
    edges = pd.DataFrame(
        {"source": nodes.id[::3], "target": nodes.id[::3] + 1, "graph": graph[::3]}
    )
    labels = nodes.groupby("graph").x.sum() + random.normal(size=3000)
    graphs = pd.DataFrame({"id": range(2000), "y": labels[:2000].to_numpy()})
    entry = {
        "nodes": {"path": nodes[:6000], "graph": "graph"},
        "edges": {"path": edges[:2000], "graph": "graph"},
        "graphs": {"path": graphs, "label": "y", **NUMBER},
    }
    answers = fit_quickly(entry).predict(nodes[6000:], edges[2000:])
    fresh_labels = labels[answers.id.astype(int)].to_numpy()
    assert coverage(answers, fresh_labels) == pytest.approx(0.9, abs=0.045)


def test_a_forecast_is_wider_without_history_and_its_report_shows_drift(folder):
    random = np.random.default_rng(0)
    n_rows = 6000
    # Half of the rows belong to regulars, and the others to a customer of their own.
    is_regular = random.random(n_rows) < 0.5
    customer = np.where(is_regular, random.integers(30, size=n_rows), 30 + np.arange(n_rows))
    habits = 5 * random.normal(size=n_rows + 30)
    noise = np.where(np.arange(n_rows) < 0.96 * n_rows, 1, 20) * random.normal(size=n_rows)
    orders = pd.DataFrame({"id": range(n_rows), "customer": customer, "time": range(n_rows)})
    orders["y"] = habits[customer] + noise
    table = {"path": orders, "type": "orders", "time": "time", "label": "y", "known_after": 0}
    table |= NUMBER | {"links": {"customer": "customers"}}
    customers = {"path": pd.DataFrame({"id": np.unique(customer)}), "type": "customers"}
    model = fit_quickly({"nodes": [customers, table]})

    test = model.predictions.query("split == 'test'")
    # The saved intervals fit the whole test period, whereas the report's did not foresee its end.
    assert coverage(test, test.label) == pytest.approx(0.9, abs=0.01)
    assert reported_coverage(model, folder) < 0.85

    rows = pd.DataFrame({"id": [-1, -2], "customer": [0, -1], "time": n_rows})
    answers = model.predict({"customers": pd.DataFrame({"id": [-1]}), "orders": rows})
    assert width(answers[1:]) > 1.5 * width(answers[:1])
