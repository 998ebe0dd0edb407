"""Logs of interactions as they are exported: guests, returns, impressions and typed headers."""

import numpy as np
import pandas as pd
import pytest
from support.commands import graphmill as command
from support.questions import written_dataset

import graphmill

pytestmark = pytest.mark.usefixtures("folder")

N_ROWS = 1200


def purchases():
    """Return a log in which even users buy even items, and odd users odd ones."""
    random = np.random.default_rng(0)
    users = random.integers(60, size=N_ROWS)
    items = 2 * random.integers(30, size=N_ROWS) + users % 2
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(N_ROWS) // 4, "D")
    return pd.DataFrame(
        {"user": [f"u{n}" for n in users], "item": [f"i{n}" for n in items], "date": dates}
    )


def init(frame, *flags, task="recommend", **keys):
    frame.to_csv("log.csv", index=False)
    return command("init", "log.csv", "--task", task, "--force", *flags, **keys)


def fit(model="popularity"):
    """Fit one model on the data set that `init` wrote."""
    experiment = {"datasets": ["log"], "models": [model]}
    study = {"seeds": 1, "datasets": {"log": written_dataset()}, "experiments": [experiment]}
    return graphmill.fit(study=study, progress=False)


def listed(model, user, k=100, **tables):
    return model.recommend([user], k=k, **tables)["item"].to_pylist()


@pytest.mark.parametrize("null", ["NULL", "NA", "\\N", ""])
@pytest.mark.parametrize("task", ["recommend", "link"])
def test_a_null_is_no_user_and_no_item(null, task):
    log = purchases()
    log.loc[:299, "user"] = null
    log.loc[290:319, "item"] = null
    output = init(log, task=task)
    assert "Nodes:    120\n" in output
    assert "edges without an id: 320\n" in output
    assert written_dataset()["edges"]["target_type"] == "item"


def test_a_null_that_a_node_table_lists_is_an_id():
    countries = pd.DataFrame({"id": ["NA", "ZA", "BW", "AO", "ZM"]})
    borders = pd.DataFrame({"from": ["NA", "NA", "NA", "ZA"], "to": ["ZA", "BW", "AO", "NULL"]})
    countries.to_csv("countries.csv", index=False)
    borders.to_csv("borders.csv", index=False)
    output = command("init", "countries.csv", "borders.csv", "--task", "link")
    assert "Edges:    3\n" in output
    assert "edges without an id: 1\n" in output


def test_cells_left_blank_below_their_id_are_refused():
    log = purchases().sort_values("user")
    log.loc[log.user.duplicated(), "user"] = ""
    assert "must hold an id" in init(log, succeeds=False)


@pytest.mark.slow
def test_a_null_is_never_recommended_and_is_counted_in_new_rows(caplog):
    log = purchases()
    log.loc[::5, "item"] = "NULL"
    init(log)
    model = fit()
    assert "NULL" not in listed(model, "stranger")
    caplog.clear()
    new = pd.DataFrame({"user": ["new", "\\N", "\\N", None], "item": ["i1", "i2", "i3", "i4"]})
    assert set(model.recommend(edges=new)["id"]) == {"new"}
    assert "2 rows have '\\\\N'" in caplog.text


@pytest.mark.slow
def test_a_return_cancels_its_purchase():
    log = purchases().assign(quantity=2)
    faulty = log.drop_duplicates("user").assign(item="faulty")
    output = init(pd.concat([faulty, log, faulty.assign(quantity=-2)]))
    assert "rows without positive weight: 120\n" in output
    model = fit()
    assert listed(model, "stranger")[-1] == "faulty"
    new = pd.DataFrame({"user": "new", "item": ["i1", "i2", "i2"], "quantity": [1, 3, -3]})
    items = set(model.recommend(edges=new, k=100)["item"])
    assert "i2" in items
    assert "i1" not in items


@pytest.mark.slow
def test_a_later_return_leaves_the_training_period_unchanged():
    log = purchases().assign(quantity=2)
    hit = log.drop_duplicates("user").assign(item="hit", date=log.date.min())
    output = init(pd.concat([hit, log, hit.assign(quantity=-2, date=log.date.max())]))
    assert "rows without positive weight: 60\n" in output
    assert "a later return leaves its purchase in place" in output
    assert listed(fit(), "stranger")[0] == "hit"


def test_without_timestamps_a_return_cancels_any_purchase_of_its_pair():
    log = purchases().drop(columns="date").assign(quantity=2)
    faulty = log.drop_duplicates("user").assign(item="faulty")
    output = init(pd.concat([faulty, log, faulty.assign(quantity=-2)]))
    assert "rows without positive weight: 120\n" in output
    assert "subtracted from the other rows of its pair" in output


@pytest.mark.parametrize("name", ["rating", "quantity"])
def test_only_the_positive_values_of_a_signed_scale_count(name):
    log = purchases().drop_duplicates(["user", "item"])
    log[name] = np.resize([-2, -1, 1, 2], len(log))
    assert f"Edges:    {(log[name] > 0).sum()}\n" in init(log)


@pytest.mark.parametrize("task", ["recommend", "link"])
@pytest.mark.parametrize("values", [(0, 1), (False, True), ("no", "yes"), (-1, 1)])
def test_a_binary_column_is_asked_about_and_both_answers_work(task, values):
    log = purchases().drop_duplicates(["user", "item"])
    log["converted"] = np.resize(values, len(log))
    question = init(log, task=task, succeeds=False)
    assert "--weight converted" in question
    assert "--weight none" in question
    assert f"Edges:    {len(log) // 2}\n" in init(log, "--weight", "converted", task=task)
    assert f"Edges:    {len(log)}\n" in init(log, "--weight", "none", task=task)


def test_a_binary_attribute_of_the_user_or_the_day_is_not_asked_about():
    log = purchases()
    log = log.assign(premium=log.user.str.len() % 2, weekend=log.date.dt.day_of_week > 4)
    init(log)
    assert "weight" not in written_dataset()["edges"]


@pytest.mark.slow
def test_an_item_that_is_shown_and_never_clicked_is_not_popular():
    log = purchases().assign(clicked=1)
    init(pd.concat([log, log.assign(item="advert", clicked=0)]), "--weight", "clicked")
    assert listed(fit(), "stranger")[-1] == "advert"


@pytest.mark.parametrize(
    "header",
    [
        ["user_id:token", "item_id:token", "timestamp:float", "rating:float"],
        [":START_ID(User)", ":END_ID(Item)", "timestamp:long", "rating:int"],
        ["user", "item", "timestamp [s]", "rating (1-5)"],
    ],
)
def test_annotated_headers_are_found(header):
    log = purchases().assign(rating=np.resize([1, 2, 3, 4, 5], N_ROWS))
    log["date"] = 1_700_000_000 + 60 * np.arange(N_ROWS)
    init(log.set_axis(header, axis=1).iloc[:, ::-1])
    assert [
        written_dataset()["edges"][key] for key in ("source", "target", "time", "weight")
    ] == header
    assert written_dataset()["task"]["liked"] == 4


def test_totals_that_fill_both_endpoints_are_no_edge():
    rows = [[f"u{n % 9}", n % 7, 2, "x"] for n in range(63)] + [["Total", 189, 126, ""]]
    assert "Nodes:    16\n" in init(pd.DataFrame(rows, columns=["user", "item", "plays", "note"]))


@pytest.mark.slow
def test_a_date_in_three_columns_splits_the_log():
    log = purchases()
    init(log, task="link")
    expected = fit().predictions
    dates = log.pop("date").dt
    init(log.assign(year=dates.year, month=dates.month, day=dates.day), task="link")
    assert written_dataset()["edges"]["time"] == "year+month+day"
    assert fit().predictions == expected


def test_a_placeholder_date_is_named():
    log = purchases()
    log.loc[5, "date"] = pd.Timestamp("1970-01-01")
    assert "row 7, column 'date'" in init(log, succeeds=False)


@pytest.mark.slow
@pytest.mark.parametrize("form", ["%d%m%Y", "%d/%m/%Y"])
def test_dates_are_split_in_their_order_whatever_their_format_and_relation(form):
    log = purchases().drop_duplicates(["user", "item"])
    # The days of one relation would all pass as months.
    kinds = np.where(log.date.dt.day > 12, "bought", "viewed")
    init(log.assign(date=log.date.dt.strftime(form), type=kinds), task="link")
    links = fit().predictions.to_pandas().query("linked")
    dates = links.merge(log, left_on=["source", "target"], right_on=["user", "item"])
    periods = dates.groupby("split").date.agg(["min", "max"])
    assert periods["max"]["train"] < periods["min"]["validation"] < periods["min"]["test"]
