"""The summary of a fitted model, against what its predictions show."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import r2_score

import graphmill

pytestmark = pytest.mark.usefixtures("folder")


def fitted(dataset, model):
    """Return the predictions of one model on the data set, and the text of its report."""
    experiment = {"datasets": ["data"], "models": [model], "training": {"epochs": 1}}
    study = {"seeds": 1, "datasets": {"data": dataset}, "experiments": [experiment]}
    result = graphmill.fit(study=study, progress=False)
    result.report("report.html")
    return result.predictions, Path("report.html").read_text()


def chain(n):
    return {"path": pd.DataFrame({"source": range(n - 1), "target": range(1, n)})}


def test_the_margin_of_r2_is_the_bootstraps_for_a_label_with_a_heavy_tail():
    random = np.random.default_rng(0)
    x = random.lognormal(0, 0.5, 5000)
    nodes = pd.DataFrame({"id": range(len(x)), "x": x, "y": x * random.lognormal(0, 0.5, len(x))})
    dataset = {"nodes": {"path": nodes, "label": "y"}, "edges": chain(len(x)), "metric": "r2"}
    rows, page = fitted(dataset, {"name": "trees", "recipe": "columns"})
    test = rows[rows.split == "test"]
    samples = test.label.to_numpy(), test.prediction.to_numpy()
    bootstrap = stats.bootstrap(
        samples, r2_score, paired=True, n_resamples=500, method="basic", rng=random
    )
    margin = float(re.search(r"Test R²: \S+ % ± ([\d.]+)", page)[1])
    assert margin == pytest.approx(200 * bootstrap.standard_error, rel=0.1)


def test_embeddings_may_be_judged_by_ranked_lists():
    _, page = fitted({"edges": chain(100), "task": "embed", "metric": "recall"}, "sage")
    assert "Test recall at 20:" in page


def test_a_steady_multilabel_forecast_is_not_said_to_drift():
    random = np.random.default_rng(0)
    orders = pd.DataFrame({"id": range(1500), "customer": random.integers(50, size=1500)})
    orders["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(orders.id // 5, "D")
    orders["tags"] = random.choice(["a|b", "a|c", "b|c", "a"], 1500, p=[0.3, 0.3, 0.3, 0.1])
    orders.loc[1300:, "tags"] = None
    table = {"path": orders, "type": "order", "time": "day", "links": {"customer": "customer"}}
    table |= {"label": "tags", "separator": "|", "known_after": "1d"}
    _, page = fitted({"nodes": table}, "trees")
    assert "The forecast has" not in page
