"""A saved forecast, given new rows, answers as it would have with those rows in its study."""

from contextlib import chdir

import numpy as np
import pandas as pd
import pytest
import torch
from support import databases
from support.commands import graphmill as command
from support.databases import ORIGINS, day

import graphmill
from graphmill.errors import GraphmillError
from graphmill.estimators.restored import RestoredModel
from graphmill.storage.models import read_model

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("serving")]

TABLES = {"nodes": "orders", "edges": "payments", "targets": "targets"}
TODAY = day(34)
MODELS = [{"name": "trees", "rounds": 20}, {"name": "sage", "width": 8}, "ensemble"]


def divided():
    """The shop's tables before `TODAY`, and from then on, with a customer who joins that day."""
    tables = databases.shop()
    tables["customers"].loc[8] = ["new", TODAY, "west", 33]
    for name, column in (("orders", "customer"), ("payments", "payer"), ("targets", "customer")):
        tables[name].loc[tables[name].day > day(37), column] = "new"
    tables["items"]["day"] = tables["items"].order.map(tables["orders"].set_index("name").day)
    old = {n: f[f.day < TODAY] if "day" in f else f for n, f in tables.items()}
    new = {n: f[f.day >= TODAY] for n, f in tables.items() if "day" in f}
    return old, new


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("forecasts")
    for origin in ORIGINS:
        path = databases.write(
            divided()[0], databases.dataset(origin), MODELS, folder, training={"epochs": 2}
        )
        graphmill.fit(study=path, progress=False).save(folder / f"{origin}.h5")
    return folder


def predicted(model, origin, tables, **keys):
    tables = dict(tables)
    edges = tables.pop("payments")
    if origin != "targets":
        del tables["targets"]
    if origin == "edges":
        return model.predict(tables, pairs=edges, **keys)
    return model.predict(tables, edges, **keys)


@pytest.mark.parametrize("origin", ORIGINS)
def test_new_rows_of_every_table_count_as_if_they_had_been_there(saved, folder, origin):
    old, new = divided()
    scored = predicted(graphmill.load(saved / f"{origin}.h5"), origin, new)
    restored = RestoredModel(read_model(saved / f"{origin}.h5"), torch.device("cpu"))
    whole = {name: pd.concat([frame, new.get(name)]) for name, frame in old.items()}
    view = databases.view_like(restored.graph, databases.read(whole, databases.dataset(origin)))
    examples = np.arange(len(old[TABLES[origin]]), len(whole[TABLES[origin]]))
    expected = restored.objective.columns(restored.predict_on(view, examples).vectors)
    assert scored.probability_yes.to_numpy() == pytest.approx(
        np.array(expected["probability_yes"]), abs=1e-5
    )
    assert scored.probability_yes.std() > 0
    assert pd.to_datetime(scored.time).tolist() == new[TABLES[origin]].day.tolist()


@pytest.mark.parametrize("origin", ORIGINS)
def test_the_training_tables_again_change_nothing(saved, origin):
    model = graphmill.load(saved / f"{origin}.h5")
    again = predicted(model, origin, divided()[0]).probability_yes
    stored = model.predictions["probability_yes"].to_numpy()
    assert again.to_numpy() == pytest.approx(stored, abs=1e-5)


def test_at_hides_all_from_then_on(saved):
    model = graphmill.load(saved / "targets.h5")
    _, new = divided()
    alone = model.predict(at=TODAY.date()).to_pandas()
    assert set(alone.id) >= set(databases.shop()["customers"].name)
    with_later = model.predict({"orders": new["orders"]}, at=TODAY.date())
    assert with_later.set_index("id").probability_yes[alone.id].tolist() == pytest.approx(
        alone.probability_yes.tolist()
    )
    afterwards = model.predict({"orders": new["orders"]}, at=day(37)).set_index("id")
    assert not np.allclose(
        afterwards.probability_yes[alone.id], model.predict(at=day(37))["probability_yes"]
    )


def test_at_is_read_as_the_tables_are_and_finds_who_exists(folder):
    orders = databases.shop()["orders"][["customer", "day"]]
    orders = orders[(orders.customer != "c0") | (orders.day > day(20))]
    table = {"path": "orders.csv", "type": "orders", "time": "day", "date_format": "%d/%m/%Y"}
    entry = {
        "nodes": [table | {"links": {"customer": "customers"}}],
        "targets": {"type": "customers", "count": "orders", "within": "4d"},
    }
    written = {"orders": orders.assign(day=orders.day.dt.strftime("%d/%m/%Y"))}
    model = graphmill.fit(study=databases.write(written, entry), progress=False)
    scored = model.predict(at="12/01/2024")
    assert scored.equals(model.predict(at="2024-01-12"))
    assert set(scored["id"].to_pylist()) == set(orders.customer[orders.day < day(11)])


def test_the_command_scores_tomorrows_rows_and_ids_never_seen(saved, folder):
    pairs = pd.DataFrame({"from": ["c1", "who"], "to": ["c2", "c1"], "amount": [1.0, 2.0]})
    pairs.to_csv("pairs.csv", index=False)
    for _ in range(2):  # it replaces its own file
        printed = command("predict", saved / "edges.h5", "--pairs", "pairs.csv", "--out", "o.csv")
    assert "Predicting as of 2024-02-04" in printed
    assert "1 ids of customers are in no table, such as 'who'" in printed
    scored = pd.read_csv("o.csv")
    assert scored.columns[:4].tolist() == ["source", "target", "time", "prediction"]
    assert scored.source.tolist() == ["c1", "who"]
    flags = ["--pairs", "pairs.csv", "--out", "o.csv", "--unknown-nodes", "refuse"]
    assert "'who' is not an id in customers" in command(
        "predict", saved / "edges.h5", *flags, succeeds=False
    )


@pytest.mark.parametrize(
    ("origin", "keys", "message"),
    [
        ("targets", {"at": "soon"}, "'soon' is not a time such as 2024-02-04"),
        ("targets", {"at": "17"}, "is not a time"),
        ("edges", {}, "Give the edges to predict for"),
        ("nodes", {"at": "2024-03-01"}, "nodes={'orders': frame}"),
        ("nodes", {"nodes": pd.DataFrame({"name": [1]})}, "Say which one"),
        (
            "nodes",
            {"nodes": {"orders": pd.DataFrame({"name": [1]})}},
            "lacks the column 'customer'",
        ),
    ],
)
def test_a_question_that_cannot_be_answered_says_why(saved, origin, keys, message):
    with pytest.raises(GraphmillError, match=message):
        graphmill.load(saved / f"{origin}.h5").predict(**keys)


def test_explain_and_importance_name_the_table_and_the_column(folder):
    """A claim is paid if the customer's last check found no fault."""
    random = np.random.default_rng(0)
    count = 600
    fault = random.integers(2, size=count)
    days = day(random.integers(100, size=count))
    customer = {"customer_id": range(count)}
    claims = {"date": days, "amount": random.integers(10, 99, count), "paid": 1 - fault}
    tables = {
        "customers": pd.DataFrame(customer | {"age": random.integers(20, 60, count)}),
        "checks": pd.DataFrame(customer | {"date": days - pd.Timedelta(days=1), "fault": fault}),
        "claims": pd.DataFrame({"claim_id": range(count)} | customer | claims),
    }
    with chdir(folder):
        model = graphmill.fit(tables, label="claims.paid", progress=False)
    assert set(model.importance.column[:2]) == {"checks", "checks: fault"}
    causes = pd.concat([model.explain([claim], k=2) for claim in (fault.argmin(), fault.argmax())])
    assert {("table", "checks"), ("column", "checks: fault")} <= set(
        zip(causes.kind, causes.name, strict=True)
    )
    assert model.predictions.id.dtype == model.predictions.prediction.dtype == np.int64
    model.report("report.html")
    page = (folder / "report.html").read_text()
    first, last = model.predictions.query("split == 'test'").time.agg(["min", "max"])
    assert f"and tested on {first} to {last}." in page
    assert "no timestamp column: customers." in page
