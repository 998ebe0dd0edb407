"""`graphmill init --tables`: the schema that it finds, and where it asks."""

import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from support.commands import graphmill as command
from support.exports import CHURN
from support.questions import init_tables, written_dataset, written_tables
from support.studies import plan_of, run_plan

import graphmill
from graphmill.datasets.readers import orders
from graphmill.storage.graphs import read_graph


@pytest.fixture
def tables():
    generated = orders.generate(orders.Settings(customers=60, orders=10))
    return {name: table.to_pandas() for name, table in generated.items()}


def test_keys_links_and_times_are_found(folder, tables):
    tables["orders"]["shipped"] = tables["orders"].placed + pd.Timedelta(days=2)
    tables["items"] = pd.DataFrame(
        {"OrderID": np.repeat(tables["orders"].order_id, 2), "size": 1.5}
    )
    tables["weather"] = pd.DataFrame({"rain": [1, 1, 2]})
    printed = init_tables(tables, *CHURN)
    dataset, nodes = written_dataset(), written_tables()
    assert dataset["targets"] == {"type": "customers", "any": "orders", "within": "60d"}
    assert {name: table.get("id") for name, table in nodes.items()} == {
        "customers": "customer_id",
        "items": None,
        "orders": "order_id",
        "products": "product_id",
    }
    assert nodes["orders"]["links"] == {"customer_id": "customers", "product_id": "products"}
    times = [table.get("time") for table in nodes.values()]
    assert times == ["joined", {"from": "OrderID"}, "placed", None]
    assert "shipped" not in nodes["orders"]["features"]
    assert "no timestamp of their own: items, products." in printed
    assert "Not used: weather" in printed
    run_plan(plan_of("study.yaml"), "ingest", "split")


def test_a_sqlite_file_declares_its_keys(folder, tables):
    renamed = tables["orders"].rename(columns={"customer_id": "who", "product_id": "what"})
    renamed["placed"] = renamed.placed.astype("datetime64[s]").astype(int)
    with closing(sqlite3.connect("shop #1.db")) as database, database:
        database.executescript("""
            CREATE TABLE customers (customer_id INTEGER PRIMARY KEY, joined, region, member);
            CREATE TABLE "odd ""name" (product_id INTEGER PRIMARY KEY, aisle, price);
            CREATE TABLE orders (order_id INTEGER PRIMARY KEY, who REFERENCES Customers,
                what REFERENCES "odd ""name" (product_id), placed, amount, late);
        """)
        frames = {
            "customers": tables["customers"],
            'odd "name': tables["products"],
            "orders": renamed,
        }
        for name, frame in frames.items():
            frame.to_sql(name, database, if_exists="append", index=False)
    before = Path("shop #1.db").read_bytes()
    command("init", "--tables", "shop #1.db", "--time", "orders.placed", *CHURN)
    assert written_tables()["orders"]["links"] == {"who": "customers", "what": 'odd "name'}
    (path,) = run_plan(plan_of("study.yaml"), "ingest").outputs("ingest")
    from_sqlite = read_graph(path).examples
    init_tables(tables, *CHURN)
    (path,) = run_plan(plan_of("study.yaml"), "ingest").outputs("ingest")
    assert np.array_equal(from_sqlite.labels, read_graph(path).examples.labels)
    assert Path("shop #1.db").read_bytes() == before


def with_column(table, **columns):
    return lambda tables: tables.update({table: tables[table].assign(**columns)})


def with_labels(tables):
    labels = tables["orders"][["customer_id", "placed", "late"]]
    tables["labels"] = labels.rename(columns={"placed": "date", "late": "left"})


def with_numbered_labels(tables):
    with_labels(tables)
    tables["marks"] = tables.pop("labels").reset_index(names="id")


def with_table(name, **columns):
    """Of one row for each order."""

    def change(tables):
        tables[name] = tables["orders"].assign(**columns)[["order_id", *columns]]

    return change


@pytest.mark.parametrize(
    ("change", "flags", "question", "answer"),
    [
        (None, ["--any", "orders", "--within", "60d"], "--entity", ["--entity", "customers"]),
        (None, CHURN[:4], "--within 90d", CHURN[4:]),
        (
            with_column("orders", buyer_id=lambda orders: orders.product_id),
            CHURN,
            "may hold the ids of products or customers or orders",
            ["--link", "orders.buyer_id=none"],
        ),
        (
            with_column("orders", created=lambda orders: orders.placed),
            CHURN,
            "may be placed or created",
            ["--time", "orders.created"],
        ),
        (
            with_table("payments", last_edited="2024-05-01"),
            CHURN,
            "--time payments=none",
            ["--time", "payments=none"],
        ),
        (
            with_table("payments", paid_at=lambda orders: orders.placed.mask(orders.index == 3)),
            CHURN,
            "It may be paid_at",
            ["--time", "payments=order_id"],
        ),
        (
            with_table("calls", day=lambda orders: orders.index % 50),
            CHURN,
            "It may be day",
            ["--leave-out", "calls"],
        ),
        (with_table("targets", size=1), CHURN, "--leave-out targets", ["--leave-out", "targets"]),
        (with_numbered_labels, ["--label", "marks.left"], "--within 30d", ["--within", "30d"]),
        (with_labels, ["--label", "labels.left"], "--within 30d", ["--within", "30d"]),
        (
            None,
            ["--label", "products.price"],
            "later rows would leak",
            ["--time", "products=none"],
        ),
    ],
)
def test_it_asks_where_it_cannot_tell(folder, tables, change, flags, question, answer):
    if change:
        change(tables)
    assert question in init_tables(tables, *flags, succeeds=False)
    assert not Path("study.yaml").exists()
    init_tables(tables, *flags, *answer)
    run_plan(plan_of("study.yaml"), "ingest", "split")


@pytest.mark.parametrize(
    ("table", "column", "value", "message"),
    [
        ("orders", "customer_id", 999, "'999' is not an id in customers"),
        ("customers", "customer_id", 1, "is also the id in row 2"),
        ("orders", "placed", "yesterday", "'yesterday' is not a date"),
        ("orders", "placed", None, "holds no time"),
        ("orders", "placed", "2052-03-04 10:00:00", "row 7, column 'placed': '2052-03-04"),
    ],
)
def test_a_fault_shows_before_the_run(folder, tables, table, column, value, message):
    tables[table][column] = tables[table][column].astype(object)
    tables[table].loc[5, column] = value
    assert message in init_tables(tables, *CHURN, succeeds=False)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([*CHURN, "--link", "orders.customer_id=customer"], "Did you mean 'customers'"),
        ([*CHURN, "--positive", "yes"], "--positive is only valid with --label"),
        (["--any", "nothing", "--within", "9d"], "nothing.csv has no rows"),
        (["--any", "cancels", "--within", "9d"], "every window is empty"),
    ],
)
def test_a_flag_that_cannot_be_meant_is_refused(folder, tables, flags, message):
    tables["nothing"] = tables["orders"][:0]
    tables["cancels"] = tables["customers"][["customer_id", "region"]]
    assert message in init_tables(tables, *flags, succeeds=False)


def test_what_comes_later_is_no_input(folder, tables):
    tables["agents"] = pd.DataFrame({"agent_id": [1, 2], "years": [3, 4]})
    tables["orders"]["agent_id"] = 1 + tables["orders"].index % 2
    tables["customers"]["last_login"] = 1_900_000_000 + 9 * tables["customers"].customer_id
    init_tables(tables, *CHURN, "--outcome", "orders.agent_id", "--known-after", "90d")
    dataset, nodes = written_dataset(), written_tables()
    assert "agent_id" not in nodes["orders"]["links"]
    assert "last_login" not in nodes["customers"]["features"]
    assert dataset["targets"]["known_after"] == "90d"


def test_a_log_has_no_key(folder, tables):
    """Though each customer has only one refund so far."""
    first = tables["orders"].drop_duplicates("customer_id")
    tables["refunds"] = first[["customer_id", "placed", "amount"]]
    tables["tiers"] = tables["orders"][["customer_id", "placed"]].set_axis(["id", "date"], axis=1)
    init_tables(tables, *CHURN, "--id", "tiers=none", "--link", "tiers.id=customers")
    nodes = written_tables()
    assert "id" not in nodes["refunds"]
    assert nodes["tiers"]["id"] == "none"
    run_plan(plan_of("study.yaml"), "ingest", "split")


@pytest.mark.slow
def test_linked_tables_without_times_are_a_graph(folder):
    """A pupil's label is their class's, which only its table tells."""
    random = np.random.default_rng(0)
    classes = pd.DataFrame({"class_id": range(300), "level": random.choice(["low", "high"], 300)})
    pupils = pd.DataFrame({"pupil_id": range(300), "class_id": random.permutation(300)})
    pupils["passed"] = classes.level[pupils.class_id].to_numpy() == "high"
    pupils["class_id"] = pupils.class_id.mask(pupils.pupil_id < 3)
    notes = pd.DataFrame({"pupil_id": [5, 5, 6], "mark": [1.5, 1.5, 2.0]})
    init_tables({"class": classes, "pupils": pupils, "notes": notes}, "--label", "passed")
    study = yaml.safe_load(Path("study.yaml").read_bytes())
    study["experiments"][0]["models"] = ["trees"]
    model = graphmill.fit(study=study, progress=False)
    assert model.leaderboard["test"][0].as_py() > 0.97

    high, low = (classes.class_id[classes.level == level].iloc[0] for level in ("high", "low"))
    old = pupils.pupil_id[pupils.passed].iloc[-1]
    moved = pd.DataFrame({"pupil_id": [900, 901, old], "class_id": [high, low, low]})
    scored = model.predict({"pupils": moved, "notes": notes}).set_index("id").prediction
    assert scored[[900, 901, old]].tolist() == ["True", "False", "False"]


@pytest.mark.slow
def test_berka_goes_from_its_raw_files_to_predictions(folder, mirror):
    bank = Path(mirror, "caionormando/berka-financial-data-set")
    places = ["--tables", bank, "--tables", Path(mirror, "JoeWar99/feup-cac/data")]
    label = ["--label", "loan.status", "--positive", "B", "--positive", "D"]
    printed = command("init", *places, *label)
    assert "no timestamp of their own: client, disp, district." in printed
    assert list(written_dataset()["leaks"]) == ["order"]  # the loans' own repayments are among them
    assert "477 from 1993-07-05 to 1997-10-07" in printed
    model = graphmill.fit(study="study.yaml", progress=False)
    assert len(model.predictions) == 682
    assert model.leaderboard["validation"][0].as_py() > 0.8


def test_timed_edges_take_a_delay_and_outcomes(folder):
    random = np.random.default_rng(0)
    columns = {name: random.integers(50, size=400) for name in ("source", "target", "refund")}
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(400), "D")
    pd.DataFrame(columns | {"sent": days, "fraud": random.integers(2, size=400)}).to_csv(
        "e.csv", index=False
    )
    flags = ["--task", "forecast", "--label", "fraud", "--known-after", "7d", "--outcome", "refund"]
    command("init", "e.csv", *flags)
    (entry,) = yaml.safe_load(Path("study.yaml").read_bytes())["datasets"].values()
    assert (entry["edges"]["known_after"], entry["edges"]["outcomes"]) == ("7d", ["refund"])
    assert "features" not in entry["edges"]
