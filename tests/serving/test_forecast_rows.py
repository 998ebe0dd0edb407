"""A saved forecast, given new rows, answers as it would have with those rows in its study."""

from contextlib import chdir
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from support import databases
from support.commands import graphmill as command
from support.databases import ORIGINS, day

import graphmill
from graphmill.errors import GraphmillError
from graphmill.estimators.features import windows
from graphmill.estimators.restored import RestoredModel
from graphmill.storage.artifact import read_digest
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


def with_corrections(old, new):
    """Add corrected versions of stored rows to the new ones. Also return the resulting tables."""
    orders = old["orders"].iloc[[3, 40, 77, 90]]
    orders = orders.assign(customer=["c1", "c2", "new", "c0"], refund=[9, None, -9, 1])
    orders["day"] = day(np.array([30, 2, 33, 17]))
    customers = old["customers"].iloc[[1]].assign(age=99, day=day(12))
    corrected = {"orders": orders, "customers": customers}
    corrected["products"] = old["products"].iloc[[2]].assign(price=40)
    whole = {}
    for name, frame in old.items():
        whole[name] = pd.concat([frame, new.get(name)])
        if name in corrected:
            whole[name].loc[corrected[name].index] = corrected[name]
    return new | {name: pd.concat([new.get(name), rows]) for name, rows in corrected.items()}, whole


def recomputed(path, whole, origin, n_stored, at=np.inf):
    """The probabilities of the examples after the stored ones, in a database that is read anew."""
    restored = RestoredModel(read_model(path), torch.device("cpu"))
    view = databases.view_like(restored.graph, databases.read(whole, databases.dataset(origin)))
    examples = np.arange(n_stored, len(whole[TABLES[origin]]))
    output = restored.predict_on(replace(view, cutoffs=at), examples).vectors
    return np.array(restored.objective.columns(output)["probability_yes"])


@pytest.mark.parametrize("origin", ORIGINS)
@pytest.mark.parametrize("hub_rows", [4, 1000])
def test_new_and_corrected_rows_count_as_if_they_had_been_there(
    saved, folder, monkeypatch, origin, hub_rows
):
    monkeypatch.setattr(windows, "HUB_ROWS", hub_rows)
    monkeypatch.setattr(windows, "STRIDE", 3)
    old, new = divided()
    path, table = saved / f"{origin}.h5", TABLES[origin]
    model = graphmill.load(path)
    for tables, whole, at in (
        (new, {name: pd.concat([frame, new.get(name)]) for name, frame in old.items()}, None),
        (*with_corrections(old, new), None),
        (*with_corrections(old, new), day(36)),
    ):
        scored = predicted(model, origin, tables, at=at)[: len(new[table])]
        cutoff = at.value / 1000 if at else np.inf
        expected = recomputed(path, whole, origin, len(old[table]), cutoff)
        assert scored.probability_yes.to_numpy() == pytest.approx(expected, abs=1e-5)
        assert scored.probability_yes.std() > 0
        assert pd.to_datetime(scored.time).tolist() == new[table].day.tolist()


def updated(model, origin, tables):
    nodes = {name: frame for name, frame in tables.items() if name not in ("payments", "targets")}
    if origin == "targets":
        nodes["targets"] = tables["targets"]
    return model.update(nodes, tables["payments"])


@pytest.mark.parametrize("origin", ORIGINS)
def test_an_update_equals_listing_the_rows_and_can_be_repeated(saved, folder, origin):
    model = graphmill.load(saved / f"{origin}.h5")
    old, new = divided()
    tables, _ = with_corrections(old, new)
    table = TABLES[origin]
    later = new[table].iloc[:5].drop(columns="label").assign(day=day(41), name=list("vwxyz"))
    listed = predicted(model, origin, tables | {table: pd.concat([tables[table], later])})[-5:]
    once = updated(model, origin, tables)
    once.save("once.h5")
    updated(once, origin, tables).save("twice.h5")
    assert read_digest("once.h5") == read_digest("twice.h5")

    def probabilities(model):
        keys = {"pairs": later} if origin == "edges" else {"nodes": {table: later}}
        return model.predict(**keys, allow_gap=True).probability_yes.to_numpy()

    expected = pytest.approx(listed.probability_yes.to_numpy(), abs=1e-6)
    assert probabilities(graphmill.load("twice.h5")) == expected
    assert probabilities(model) != expected


def test_an_update_refuses_a_target_after_a_gap(saved):
    """Once it is stored, no prediction up to its time would be checked."""
    targets = {"targets": divided()[1]["targets"][:1].assign(day=day(60))}
    with pytest.raises(GraphmillError, match="has no row between"):
        graphmill.load(saved / "targets.h5").update(targets)


@pytest.mark.parametrize("origin", ["nodes", "targets"])
def test_a_stray_example_is_refused_even_if_gaps_are_allowed(saved, origin):
    model, table = graphmill.load(saved / f"{origin}.h5"), TABLES[origin]
    rows = divided()[1][table][:2].assign(day=[day(36), day(400)])
    for call in (model.predict, model.update):
        with pytest.raises(GraphmillError, match=f"{table} has a row at 2025-02-04"):
            call({table: rows}, allow_gap=True)


def test_a_hubs_running_totals_leave_an_explanation_as_it_is(saved, monkeypatch):
    def effects():
        causes = graphmill.load(saved / "targets.h5").explain(["c1"], k=50).to_pandas()
        return causes[causes.effect.abs() > 1e-5].set_index(["kind", "name"]).effect.to_dict()

    expected = effects()
    monkeypatch.setattr(windows, "HUB_ROWS", 4)
    monkeypatch.setattr(windows, "STRIDE", 3)
    assert effects() == pytest.approx(expected, abs=1e-5)


def test_an_answer_does_not_depend_on_the_other_ids(saved):
    model = graphmill.load(saved / "targets.h5")
    orders = {"orders": divided()[1]["orders"].query("day < '2024-02-06'")}
    everyone = model.predict(orders).set_index("id")
    for ids in (["c3"], ["c5", "c3", "c5"]):
        scored = model.predict(orders, ids=ids)
        assert scored.id.tolist() == ids
        assert scored.time.tolist() == everyone.time[ids].tolist()
        assert scored.probability_yes.tolist() == pytest.approx(
            everyone.probability_yes[ids].tolist(), abs=1e-6
        )


def test_ids_name_stored_and_new_examples(saved):
    model = graphmill.load(saved / "nodes.h5")
    orders = divided()[1]["orders"].query("day < '2024-02-06'")
    stored = model.predictions.slice(7, 1).to_pylist()[0]
    scored = model.predict({"orders": orders}, ids=[orders.name.iloc[2], stored["id"]])
    listed = model.predict({"orders": orders}).probability_yes.iloc[2]
    assert scored.probability_yes.tolist() == pytest.approx(
        [listed, stored["probability_yes"]], abs=1e-5
    )
    assert model.predict({"orders": orders[:0]}).shape == (0, scored.shape[1])
    with pytest.raises(GraphmillError, match="no row of orders 'o-1'"):
        model.predict(ids=["o-1"])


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
