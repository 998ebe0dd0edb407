"""The first box restates the test metric as a count, or as an error in the label's units."""

from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from support.pages import Page
from support.reports import board, entry
from support.tables import shop

import graphmill
from graphmill.reporting.plots import format_metric_axis
from graphmill.reporting.uncertainty import fastest_near_best

pytestmark = pytest.mark.usefixtures("folder")


def box_and_test_rows(labels, **keys):
    nodes, edges = shop(900)
    nodes["label"] = labels(nodes)
    dataset = {"nodes": {"path": nodes, "label": "label", **keys}, "edges": {"path": edges}}
    experiment = {"datasets": ["d"], "models": ["sage", "mlp"], "training": {"epochs": 30}}
    study = {"seeds": 1, "datasets": {"d": dataset}, "experiments": [experiment]}
    model = graphmill.fit(study=study, progress=False)
    model.report("report.html")
    (box,) = Page(Path("report.html").read_text(encoding="utf-8")).boxes
    predictions = model.predictions.drop(columns="label")
    return box, predictions.merge(nodes, on="id").query("split == 'test'")


def test_several_classes_are_counted():
    box, rows = box_and_test_rows(lambda nodes: nodes.label)
    right = (rows.prediction == rows.label).sum()
    assert f"{right} of 180 test nodes are predicted correctly, against 60 for a constant" in box
    assert "A constant prediction gets 33.3" in box


def test_the_rarer_of_two_classes_is_ranked():
    box, rows = box_and_test_rows(lambda nodes: np.where(nodes.label == "b", "fraud", "fine"))
    right = (rows.nlargest(60, "probability_fraud").label == "fraud").sum()
    assert f"ranked highest for “fraud”, {right} have that label, against 20 for a random" in box


def test_the_error_of_a_number_is_in_its_own_units():
    def spend(nodes):
        return 1000 * np.exp(np.arange(900) % 3 + nodes.age / 100)

    box, rows = box_and_test_rows(spend, label_kind="regression", logarithm=True)
    error = box.split("median absolute error is ")[1].split()[0].replace(",", "")
    assert float(error) == pytest.approx((rows.prediction - rows.label).abs().median(), rel=0.01)


# An accuracy near 0.5, on 5,000 examples, has a standard error of 0.7 points.
def test_the_runner_up_is_the_fastest_that_is_tied_with_the_best():
    runs = [("gat", 0.5, 9), ("gcn", 0.495, 3), ("mlp", 0.49, 1)]
    entries = [entry(name, [score], seconds=seconds) for name, score, seconds in runs]
    assert fastest_near_best(board(*entries)).model == "gcn"


def test_an_axis_is_four_times_as_long_as_a_tie():
    axes = Figure().subplots()
    axes.set_ylim(49.9, 50.0)
    format_metric_axis(axes, board(entry("gat", [0.5]), entry("gcn", [0.499])), "validation")
    assert axes.get_ylim() == pytest.approx((45.95, 53.95), abs=0.01)
