"""A `time_limit` covers the whole run, or the run says what it needs. No test reads a clock."""

import logging
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import graphmill

pytestmark = pytest.mark.slow


class TrainingStartedError(Exception):
    """Ends a run once its plan is accepted."""


@pytest.fixture(autouse=True)
def stop_before_training(folder, monkeypatch):
    def stop(job):
        raise TrainingStartedError

    monkeypatch.setattr("graphmill.train.run", stop)


def plan(*tables, **keys):
    """Return the portfolio's allotment for each member."""
    from graphmill.storage.artifact import Artifact

    folder = Path(f"limit-{keys['time_limit']}")
    with pytest.raises(TrainingStartedError):
        graphmill.fit(*tables, **keys, folder=folder, progress=False)
    (path,) = (path for path in folder.rglob("auto-*.h5"))
    return Artifact(path).metadata


def many_classes(n_nodes):
    random = np.random.default_rng(0)
    classes = [f"c{n}" for n in np.arange(n_nodes) % 1000]
    nodes = pd.DataFrame({"id": range(n_nodes), "x": random.normal(size=n_nodes), "y": classes})
    edges = pd.DataFrame(random.integers(n_nodes, size=(n_nodes, 2)), columns=["source", "target"])
    return (nodes, edges), {"label": "y"}


def one_user_of_all_items(n_items):
    random = np.random.default_rng(0)
    users = np.r_[np.zeros(n_items, int), random.integers(1, 500, 10_000)]
    items = np.r_[np.arange(n_items), random.integers(2000, size=10_000)]
    return (pd.DataFrame({"user": users, "item": items}),), {"task": "recommend"}


def orders_of(n_customers):
    random = np.random.default_rng(0)
    days = pd.to_timedelta(random.integers(720, size=200_000), "D")
    ids = np.arange(n_customers)
    customers = pd.DataFrame({"customer_id": ids, "age": ids % 50})
    orders = pd.DataFrame({"customer_id": random.integers(n_customers, size=200_000)})
    tables = {"customers": customers, "orders": orders.assign(date=pd.Timestamp("2022") + days)}
    return (tables,), {"any": "orders", "within": "30d"}


@pytest.mark.parametrize(
    ("make", "size"),
    [(many_classes, 100_000), (one_user_of_all_items, 200_000), (orders_of, 60_000)],
)
def test_a_limit_that_cannot_be_met_is_refused_with_one_that_is_accepted(make, size):
    tables, keys = make(size)
    with pytest.raises(graphmill.GraphmillError, match="too short") as refusal:
        graphmill.fit(*tables, **keys, time_limit=10, progress=False)
    remedy = re.search(r"`(time_limit=.*?)`", str(refusal.value))[1]
    first, *_ = plan(*tables, **keys, **eval(f"dict({remedy})")).values()
    assert not first["skip_reason"]


def test_trees_give_up_the_labels_of_many_classes_only_under_a_tight_limit():
    tables, keys = many_classes(3000)
    tight, ample = (plan(*tables, **keys, time_limit=limit) for limit in (15, 3000))
    assert not tight["trees boosted"]["settings"]["model"]["settings"]["labels"]
    assert ample["trees boosted"]["settings"]["model"]["settings"]["labels"]


def test_a_network_whose_export_would_exceed_the_limit_is_not_trained():
    tables, keys = orders_of(20_000)
    tight, ample = (plan(*tables, **keys, time_limit=limit) for limit in (40, 3000))
    assert tight["sage history"]["skip_reason"]
    assert not tight["trees boosted"]["skip_reason"]
    assert sum(member["export_seconds"] for member in tight.values()) < 20
    assert not ample["sage history"]["skip_reason"]


def test_a_run_that_is_late_after_reading_says_what_it_needs(monkeypatch, caplog):
    monkeypatch.setenv("GRAPHMILL_STARTED", "0")
    tables, keys = one_user_of_all_items(2000)
    with caplog.at_level(logging.WARNING):
        plan(*tables, **keys, time_limit=10)
    assert "the run needs up to about" in caplog.text
