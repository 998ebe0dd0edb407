"""Primary and foreign keys of linked tables, from `init` to predictions on new rows."""

import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from support.commands import graphmill as command
from support.exports import CHURN
from support.questions import export, first_remedies, init, init_twice, written, written_links

import graphmill

SHOP_LINKS = {"orders.customer_id=customers"}
N_CUSTOMERS, N_ORDERS = 80, 600


def days(random, size):
    return pd.Timestamp("2023-01-01") + pd.to_timedelta(random.integers(0, 500, size), "D")


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def shop(folder, random):
    customers = pd.DataFrame({"id": np.arange(N_CUSTOMERS) + 1, "age": random.random(N_CUSTOMERS)})
    orders = pd.DataFrame({"order_id": np.arange(N_ORDERS) + 1, "placed": days(random, N_ORDERS)})
    orders["customer_id"] = random.choice(customers.id, N_ORDERS)
    return {"customers": customers, "orders": orders}


def save_sqlite(script, tables):
    with closing(sqlite3.connect("shop.db")) as database, database:
        database.executescript(script)
        for name, frame in tables.items():
            frame.to_sql(name, database, if_exists="append", index=False)
    return "shop.db"


def fit_trees(study=None):
    study = study or yaml.safe_load(Path("study.yaml").read_bytes())
    study["experiments"][0]["models"] = ["trees"]
    return graphmill.fit(study=study, progress=False)


@pytest.mark.parametrize(
    ("name", "high"),
    [
        ("line_no", 2),
        ("store_id", 5),
        ("store_id", 35),
        ("customer_type_id", 3),
        ("status_code", 4),
        ("source", 3),
        ("customers", 9),
    ],
)
def test_overlapping_integers_are_no_link(shop, random, name, high):
    shop["orders"] = shop["orders"].drop(columns="order_id")
    shop["orders"][name] = random.integers(1, high + 1, N_ORDERS)
    init(export(shop), *CHURN)
    assert written_links() == SHOP_LINKS


@pytest.mark.parametrize("prefix", ["", "c"])
def test_a_polymorphic_key_is_a_question(shop, random, prefix):
    ids = prefix + shop["customers"].id.astype(str)
    shop["customers"]["id"] = ids
    shop["orders"] = shop["orders"][["placed"]].assign(
        customer_id=random.choice(ids, N_ORDERS),
        owner_id=random.choice(ids, N_ORDERS),
        owner_type=random.choice(["Customer", "Shop"], N_ORDERS),
    )
    assert "--link orders.owner_id=none" in init_twice(export(shop), *CHURN)
    assert written_links() == SHOP_LINKS


def test_a_role_or_a_part_of_a_tables_name_shows_a_link(shop, random):
    shop["customers"]["reportsTo"] = [None, *random.integers(1, np.arange(2, N_CUSTOMERS + 1))]
    shop["shippers"] = pd.DataFrame({"shipperID": [1, 2, 3], "fee": [4.5, 3.0, 3.5]})
    shop["orders"]["shipVia"] = random.integers(1, 4, N_ORDERS)
    init(export(shop), *CHURN)
    links = {"customers.reportsTo=customers", "orders.shipVia=shippers"}
    assert written_links() == SHOP_LINKS | links


def test_a_key_with_the_range_of_another_table_is_a_question(shop):
    shop["orders"] = shop["orders"][["placed", "customer_id"]].set_axis(["at", "user_id"], axis=1)
    assert "may hold the ids of customers" in init_twice(export(shop), *CHURN)
    assert written_links() == {"orders.user_id=customers"}


@pytest.mark.parametrize("name", ["cust_no", "billing_customer_id", "customer_to_id", "holder_id"])
def test_a_name_or_the_gaps_between_ids_show_a_link(shop, name):
    scale = 7 if name == "holder_id" else 1
    shop["customers"]["id"] *= scale
    shop["orders"][name] = shop["orders"].pop("customer_id") * scale
    init(export(shop), *CHURN)
    assert written_links() == {f"orders.{name}=customers"}


@pytest.mark.parametrize("placeholder", [0, -1, -999, "00000000-0000-0000-0000-000000000000"])
@pytest.mark.parametrize("flags", [CHURN, ["--label", "customers.age", "--time", "customers=none"]])
def test_a_placeholder_is_no_link(shop, placeholder, flags):
    orders = shop["orders"]
    orders["customer_id"] = orders.customer_id.astype(object).where(orders.index < 200, placeholder)
    printed = init(export(shop), *flags)
    assert written_links() == SHOP_LINKS
    assert flags is CHURN or "Edges:    200" in printed


def test_a_placeholder_that_the_parent_has_is_a_row(shop):
    shop["customers"].loc[0, "id"] = -1
    shop["orders"]["customer_id"] = np.repeat([-1, 0, 2], 200)
    printed = init(export(shop), "--label", "customers.age", "--time", "customers=none")
    assert "Edges:    400" in printed


@pytest.mark.parametrize("remedy", ["add", "drop"])
def test_both_remedies_for_unknown_keys_work_where_a_timestamp_is_inherited(shop, remedy):
    shop["lines"] = pd.DataFrame({"order_id": [*shop["orders"].order_id, 7, 9999], "price": 1.5})
    flags = ["--count", "lines", *CHURN[2:]]
    assert f"--unknown-nodes {remedy}" in init(export(shop), *flags, succeeds=False)
    init("export", *flags, "--unknown-nodes", remedy)
    assert written("time")["lines"] == {"from": "order_id"}


def test_drop_is_not_advised_for_most_of_the_rows(shop):
    shop["orders"].loc[100:, "customer_id"] += 1000
    assert "--unknown-nodes drop" not in init_twice(export(shop), *CHURN)


@pytest.mark.parametrize("has_extension", [False, True])
def test_virtual_tables_are_not_read(shop, has_extension):
    shop["notes_log"] = shop["orders"][["customer_id", "placed"]]
    script = """
        CREATE VIRTUAL TABLE notes USING fts5(body);
        CREATE VIRTUAL TABLE places USING rtree(id, low, high);
        INSERT INTO notes VALUES ('late again');
        INSERT INTO places VALUES (1, 0, 1);
    """
    path = save_sqlite(script, shop)
    missing_extension = """
        CREATE TABLE vectors_chunks (customer_id, data);
        PRAGMA writable_schema = ON;
        INSERT INTO sqlite_master VALUES
            ('table', 'vectors', 'vectors', 0, 'CREATE VIRTUAL TABLE vectors USING vec0(a)');
    """
    if has_extension:
        save_sqlite(missing_extension, {})
    assert "Not used" not in init(path, *CHURN)
    assert set(written("path")) == {"customers", "orders", "notes_log"}


@pytest.mark.parametrize("name", ["order_lines", "lines"])
def test_compound_keys_are_inferred_from_files(shop, name):
    lines = shop["orders"][["order_id"]].merge(pd.DataFrame({"line_no": [1, 2]}), how="cross")
    shop[name] = lines.assign(price=lines.index % 7)
    shop["returns"] = lines[::5][["line_no", "order_id"]].assign(filed=pd.Timestamp("2024-06-01"))
    init(export(shop), *CHURN, "--time", "returns.filed")
    assert written("id")[name] == ["order_id", "line_no"]
    assert written("links")["returns"] == {"order_id": "orders", "order_id+line_no": name}
    assert written("links")[name] == {"order_id": "orders"}


@pytest.mark.parametrize("name", ["email", "customer_email"])
def test_a_key_to_another_unique_column_is_inferred_from_files(shop, name):
    shop["customers"]["email"] = "c" + shop["customers"].id.astype(str) + "@example.org"
    shop["orders"][name] = "c" + shop["orders"].pop("customer_id").astype(str) + "@example.org"
    init(export(shop), *CHURN)
    assert written("references") == {"orders": {name: "email"}}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["customer_no", "who"])
def test_a_forecast_follows_a_declared_key_to_another_column(shop, random, name):
    """Only the customers whose number is at most 20 ever order."""
    customers = shop["customers"].assign(customer_no=random.permutation(N_CUSTOMERS) + 1)
    customers["joined"] = pd.Timestamp("2022-12-01")
    orders = shop["orders"][["placed"]].assign(**{name: random.integers(1, 21, N_ORDERS)})
    script = f"""
        CREATE TABLE customers (id INTEGER PRIMARY KEY, age, joined, customer_no UNIQUE);
        CREATE TABLE orders (placed, {name} REFERENCES customers (Customer_No));
    """
    init(save_sqlite(script, {"customers": customers, "orders": orders}), *CHURN)
    model = fit_trees()
    forecast = model.predict({"orders": orders[-1:]}).astype({"id": int})
    likely = forecast.id[forecast.prediction.astype(int) == 1]
    assert set(likely) == set(customers.id[customers.customer_no <= 20])

    new = pd.DataFrame({"id": [900, 901], "customer_no": [901, 900], "age": 0.5})
    history = orders[orders[name] == 1].assign(**{name: 900})
    scored = model.predict({"customers": new.assign(joined="2022-12-01"), "orders": history})
    assert scored.prediction.astype(int).tolist() == [0, 1]


@pytest.mark.slow
@pytest.mark.parametrize("is_timed", [False, True])
@pytest.mark.parametrize("key", ["PRIMARY KEY", "UNIQUE"])
def test_a_compound_key_leads_to_the_right_row(folder, random, key, is_timed):
    """A pupil passes if their class is strong, which neither part of its key tells."""
    classes = pd.DataFrame({"school": np.arange(300) // 15, "room": np.arange(300) % 15})
    classes["strong"] = random.choice(["yes", "no"], 300)
    pupils = classes.sample(400, replace=True, random_state=0).set_axis(["s", "r", "pass"], axis=1)
    pupils["pupil_id"] = range(400)
    if is_timed:
        pupils["joined"] = days(random, 400)
    script = f"""
        CREATE TABLE classes (id INTEGER {"PRIMARY KEY" * (key == "UNIQUE")}, school, room, strong,
            {key} (school, room));
        CREATE TABLE pupils (pupil_id PRIMARY KEY, r, s, pass, {"joined," * is_timed}
            FOREIGN KEY (r, s) REFERENCES classes (room, school));
    """
    init(
        save_sqlite(script, {"classes": classes, "pupils": pupils}),
        "--label",
        "pupils.pass",
        "--trust",
        "classes",
    )
    model = fit_trees()
    added = pd.DataFrame({"id": [900], "school": [77], "room": [1], "strong": ["yes"]})
    known = pd.concat([classes[:9], added], ignore_index=True)
    new = pd.DataFrame({"pupil_id": known.index + 900, "s": known.school * 1.0, "r": known.room})
    scored = model.predict({"pupils": new, "classes": added})
    assert scored.prediction.tolist() == known.strong.tolist()


def test_a_table_of_targets_may_have_a_compound_key(folder, random):
    items = pd.DataFrame({"store_id": np.arange(40) // 8, "item_no": np.arange(40) % 8})
    weeks = pd.DataFrame({"date": pd.date_range("2024-01-01", periods=20, freq="7D")})
    labels = items.merge(weeks, how="cross").assign(sold=random.integers(0, 2, 800))
    stores = pd.DataFrame({"store_id": range(5), "area": random.random(5)})
    tables = {"items": items.assign(price=random.random(40)), "labels": labels, "stores": stores}
    printed = init(export(tables), "--label", "labels.sold", "--within", "7d")
    assert written("id")["items"] == ["store_id", "item_no"]
    assert "known for 800 examples" in printed


@pytest.mark.parametrize("guest", ["NULL", "NA", "\\N", ""])
def test_a_missing_endpoint_of_a_forecast_is_no_node(shop, random, guest):
    visits = shop["orders"][["customer_id", "placed"]].astype({"customer_id": str})
    visits.insert(1, "product_id", "p" + pd.Series(random.integers(0, 9, N_ORDERS)).astype(str))
    visits["liked"] = random.integers(0, 2, N_ORDERS)
    visits.loc[:99, "customer_id"] = guest
    visits.to_csv("visits.csv", index=False)
    printed = command("init", "visits.csv", "--task", "forecast", "--label", "liked")
    assert "known for 500 examples" in printed


def test_a_missing_entity_of_a_target_is_no_example(shop, random):
    labels = shop["orders"][["customer_id", "placed"]].astype({"customer_id": str})
    labels.loc[:99, "customer_id"] = "NULL"
    shop["labels"] = labels.assign(left=random.integers(0, 2, N_ORDERS))
    assert "known for 500 examples" in init(export(shop), "--label", "left", "--within", "7d")


def test_all_questions_come_at_once(shop, random):
    orders = shop["orders"]
    orders["seller_id"] = random.choice(shop["customers"].id, N_ORDERS)
    orders["product_id"] = random.integers(1, 12, N_ORDERS)
    shop["products"] = pd.DataFrame({"product_id": range(1, 11), "price": random.random(10)})
    shop["visits"] = orders[["customer_id", "placed"]].assign(
        id=orders.index.where(orders.index != 5, 4)
    )
    export(shop)
    Path("export/scans.parquet").write_text("not a table")
    questions = init_twice("export", "--any", "orders")
    assert "7 questions" in questions
    assert set(first_remedies(questions)[::2]) == {
        *("--leave-out", "--link", "--id", "--unknown-nodes", "--within", "--entity", "--via")
    }


def test_a_misspelt_label_does_not_hide_the_other_questions(shop):
    shop["orders"].loc[3, "customer_id"] = 999
    questions = init(export(shop), "--label", "customers.aeg", succeeds=False)
    assert "Did you mean 'age'" in questions
    assert "'999' is not an id in customers" in questions


def test_one_answer_covers_like_tables(shop):
    orders = shop["orders"]
    for name in ("calls", "visits"):
        shop[name] = pd.DataFrame({"who": orders.customer_id, "noted": orders.placed})
        shop[name] = shop[name].assign(seen=orders.placed, agent=orders.index % 3)
    flags = ["--link", "who=customers", "--time", "visits.noted", "--time", "seen"]
    init(export(shop), *CHURN, *flags, "--leave-out", "agent")
    assert written_links() == SHOP_LINKS | {"calls.who=customers", "visits.who=customers"}
    assert written("time") == {"calls": "seen", "orders": "placed", "visits": "noted"}
    assert not any("agent" in features for features in written("features").values())


@pytest.mark.slow
def test_integers_name_columns_in_python(folder, random):
    nodes = pd.DataFrame(
        {0: range(60), 1: np.arange(60) % 2 + random.random(60) / 9, 2: np.arange(60) % 2}
    )
    edges = pd.DataFrame(random.integers(0, 60, (200, 2)))
    columns = {"id": 0, "label": np.int64(2), "source": 0, "target": 1, "kinds": {1: "number"}}
    model = graphmill.fit(nodes, edges, **columns, progress=False)
    assert model.predict(nodes[:4], id=0).prediction.tolist() == [0, 1, 0, 1]


def test_compound_keys_can_be_given_as_flags(shop):
    lines = shop["orders"][["order_id"]].merge(pd.DataFrame({"position": [1, 2]}), how="cross")
    shop["lines"] = lines.assign(price=lines.index % 7)
    shop["returns"] = lines[::5].set_axis(["a", "b"], axis=1).assign(filed="2024-06-01")
    flags = ["--id", "lines=order_id+position", "--link", "returns.a+b=lines"]
    init(export(shop), *CHURN, *flags, "--time", "returns.filed")
    assert written("id")["lines"] == ["order_id", "position"]
    assert written("links")["returns"] == {"a+b": "lines"}


def test_a_node_table_may_have_a_compound_key(folder, random):
    nodes = pd.DataFrame(
        {"x": np.arange(60) // 6, "y": np.arange(60) % 6, "wet": np.arange(60) % 2}
    )
    ends = [nodes[["x", "y"]].sample(90, replace=True, random_state=n).to_numpy() for n in (0, 1)]
    export({"nodes": nodes, "edges": pd.DataFrame(np.hstack(ends), columns=list("abcd"))})
    flags = ["--id", "x", "--id", "y", "--source", "a+b", "--target", "c+d", "--label", "wet"]
    assert "Nodes:    60" in command("init", "export/nodes.csv", "export/edges.csv", *flags)


def test_faults_in_several_tables_are_named_together(shop):
    shop["orders"]["placed"] = (
        shop["orders"].placed.astype(str).mask(shop["orders"].index == 4, "?!")
    )
    shop["customers"].loc[1, "id"] = 1
    shop["visits"] = pd.DataFrame({"customer_id": [1, 3], "date": ["01/02/2024", "03/04/2024"]})
    shop["cards"] = pd.DataFrame({"customer_id": [1, 3, 3], "limit": ["1,234", "2,500", "1,000"]})
    questions = init(export(shop), *CHURN, succeeds=False)
    for part in ("'?!' is not a date", "is also the id in row 2", "--date-format", "--decimal"):
        assert part in questions


def test_ids_may_look_like_decimals(shop):
    numbers = {number: f"1704.{7 * number + 1:05}" for number in shop["customers"].id}
    shop["customers"]["id"] = ids = shop["customers"].id.map(numbers)
    shop["orders"]["customer_id"] = shop["orders"].customer_id.map(numbers)
    init(export(shop), *CHURN)
    assert written_links() == SHOP_LINKS

    papers = pd.DataFrame({"paper": ids, "topic": ["a", "b"] * (N_CUSTOMERS // 2)})
    citations = pd.DataFrame({"citing": ids[1:].to_numpy(), "cited": ids[:-1].to_numpy()})
    export({"papers": papers, "citations": citations}, ".")
    command("init", "papers.csv", "citations.csv", "--label", "topic", "--force")
    assert "id: paper" in Path("study.yaml").read_text("utf-8")


def test_a_count_is_not_linked(shop, random):
    shop["customers"]["friends"] = random.integers(1, N_CUSTOMERS, N_CUSTOMERS)
    init(export(shop), *CHURN)
    assert written_links() == SHOP_LINKS

    shop["products"] = pd.DataFrame({"product_id": np.arange(20) + 1, "price": random.random(20)})
    shop["orders"]["products"] = random.integers(1, 21, N_ORDERS)
    shop["orders"]["zip_code"] = random.integers(1, N_CUSTOMERS, N_ORDERS)
    assert "--via" not in init_twice(export(shop), *CHURN)
    assert written_links() == SHOP_LINKS


def test_a_key_follows_its_name_and_not_another_unique_column(shop, random):
    codes = "c" + shop["customers"].id.astype(str)
    shop["customers"]["id"] = codes
    shop["orders"]["customer_id"] = "c" + shop["orders"].customer_id.astype(str)
    shop["cards"] = pd.DataFrame({"card_id": np.arange(N_CUSTOMERS), "customer_id": codes})
    init(export(shop), *CHURN)
    assert written_links() == SHOP_LINKS | {"cards.customer_id=customers"}
