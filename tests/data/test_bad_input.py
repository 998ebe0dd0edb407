"""Each fault in linked tables gets a message that names it, and each usual spelling is read."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support import databases
from support.databases import day

from graphmill.errors import GraphmillError
from graphmill.io.table import Table
from graphmill.io.times import read_times
from graphmill.study.resolve import load_study


def cell(table, row, column, value):
    def change(tables, entry):
        tables[table][column] = tables[table][column].astype(object)
        tables[table].loc[row, column] = value

    return change


def key(number, **keys):
    return lambda tables, entry: entry["nodes"][number].update(keys)


def label_without_time(tables, entry):
    customers, _, orders, _ = entry["nodes"]
    del entry["edges"], customers["time"], orders["outcomes"], orders["known_after"]
    customers["label"] = "region"
    del orders["label"]


def derived(**targets):
    def change(tables, entry):
        del entry["nodes"][2]["label"]
        entry["targets"] = {"type": "customers", "within": "7d"} | targets

    return change


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            cell("orders", 4, "customer", "c99"),
            r"orders.csv, row 6, .*'c99' is not an id in customers",
        ),
        (
            cell("customers", 3, "name", "c1"),
            r"customers.csv, row 5, .*'c1' is also the id in row 3",
        ),
        (cell("orders", 4, "day", "soon"), r"orders.csv, row 6, .*'soon' is not a date"),
        (cell("orders", 4, "day", None), r"orders.csv, row 6, .*holds no time"),
        (cell("orders", 4, "amount", "inf"), r"orders.csv, row 6, .*is infinite"),
        (cell("items", 4, "order", None), r"items.csv, row 6, .*refers to no row that has a time"),
        (key(0, time="age"), "holds dates and customers.csv plain numbers"),
        (key(2, known_after="1y"), "`known_after` is longer than that"),
        (key(2, known_after="25d"), "leaves no train examples"),
        (key(2, known_after=3), "needs a unit"),
        (key(2, known_after="3m"), "is not a duration"),
        (key(2, links={"customer": "customer"}), "Did you mean 'customers'"),
        (key(3, time={"from": "product"}), "its timestamps from products, which has no `time`"),
        (key(3, time={"from": "weight"}), "one of the columns under `links`"),
        (key(2, outcomes=["Customer"]), "following it would leak"),
        (label_without_time, "a label but no `time`"),
        (key(1, outcomes=["price"]), "count from a row's `time`"),
        (key(0, label="region"), "a `label` on exactly one table"),
        (key(2, positive=["maybe"]), "must list some of the labels"),
        (derived(any="orders", within="90d"), "too long for the data: orders runs from 2024-01-01"),
        (derived(any="order"), "Did you mean 'orders'"),
        (derived(sum="amount"), "takes a table and its column"),
        (derived(any="products"), "products needs a `time`"),
        (derived(any="payments"), "in several ways: payer; payee"),
        (derived(any="customers", type="products", within="1d"), "no `links` lead from"),
        (derived(any="orders", count="orders"), "exactly one of"),
        (lambda _, entry: entry.update(split="random"), "split once, by time"),
        (lambda _, entry: entry.update(task="link"), "belong to a forecast"),
    ],
)
def test_a_fault_is_named(folder, change, message):
    tables, entry = databases.shop(), databases.dataset("nodes")
    change(tables, entry)
    with pytest.raises(GraphmillError, match=message):
        databases.encoded(tables, entry)


@pytest.mark.parametrize("gap", [None, "NULL", "\\N"])
def test_an_empty_key_is_no_link(folder, gap):
    tables = databases.shop()
    tables["orders"].loc[4, "customer"] = gap
    rows = databases.read(tables, databases.dataset("nodes")).examples.links["customer"].rows
    assert np.flatnonzero(rows < 0).tolist() == [4]


@pytest.mark.parametrize(("policy", "row"), [("add", 8), ("drop", -1)])
def test_a_key_that_matches_nothing_may_be_added_or_dropped(folder, policy, row):
    tables, entry = databases.shop(), databases.dataset("nodes")
    tables["orders"].loc[4, "customer"] = "a"
    entry["nodes"][2]["unknown_nodes"] = policy
    database, _ = databases.encoded(tables, entry)
    assert len(database.examples) == len(tables["orders"])
    assert database.examples.links["customer"].rows[4] == row


MOMENTS = pd.to_datetime(["1998-01-31", "1999-12-25", "2005-06-17"])
SECONDS = MOMENTS.as_unit("s").astype(int)


def times_of(values, **reading):
    table = Table("t.csv", pa.table({"t": values}), 2 + np.arange(len(values)), **reading)
    return read_times(table["t"])


@pytest.mark.parametrize(
    "values",
    [
        ["1998-01-31", "1999-12-25", "2005-06-17"],
        ["1998-01-31T09:00+09:00", "1999-12-25T00:00Z", "2005-06-16T19:00-05:00"],
        ["31/01/1998", "25/12/1999", "17/06/2005"],
        ["980131", "991225", "050617"],
        ["980131 00:00:00", "991225 00:00:00", "050617 00:00:00"],
        [980131, 991225, 50617],
        [19980131, 19991225, 20050617],
        SECONDS,
        SECONDS.astype(str),
        SECONDS * 1000,
        SECONDS * 10**9,
        MOMENTS,
        MOMENTS.date,
        MOMENTS.tz_localize("UTC").tz_convert("Asia/Tokyo"),
    ],
    ids=lambda values: str(values[0]),
)
def test_times_are_read_as_people_write_them(values):
    times, written = times_of(pa.array(values))
    assert written.dated
    assert times.tolist() == (SECONDS * 1e6).tolist()


def test_packed_dates_that_could_be_read_two_ways_are_asked_about():
    with pytest.raises(GraphmillError, match="%y%m%d or %d%m%y"):
        times_of(["240115", "230220"])
    assert times_of(["240101"], date_format="%y%m%d")[0] == day(0).value / 1000


def test_plain_numbers_keep_their_own_unit(folder):
    tables = databases.shop()
    for frame in (frame for frame in tables.values() if "day" in frame):
        frame["day"] = (frame.day - day(0)).dt.days
    entry = databases.dataset("nodes")
    with pytest.raises(GraphmillError, match="the times are plain numbers"):
        databases.read(tables, entry)
    entry["nodes"][2]["known_after"] = 3
    database = databases.read(tables, entry)
    assert not database.forecast.dated
    assert (database.examples.times / database.forecast.wait * 3).round().tolist() == tables[
        "orders"
    ].day.tolist()


def test_what_would_see_the_future_is_left_out_with_its_reason(folder):
    models = ["sgc", "label_propagation", {"name": "sage", "structure": True}, "sage"]
    path = databases.write(
        databases.shop(), databases.dataset("nodes"), models, samplers=["temporal", "neighbor"]
    )
    study = load_study(path)
    kept = [(c.model_name, c.sampler_name, c.variant) for c in study.configurations]
    assert kept == [("sage", "temporal", ""), ("constant", "full", "")]
    assert "the sampler would show an example what came after it" in {
        o.reason for o in study.left_out
    }
