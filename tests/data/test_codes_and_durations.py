"""Cells that resemble something else: durations, ranks with letters, `NA`, and a log's context."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.commands import graphmill as command
from support.questions import written_dataset

import graphmill

N_ROWS = 300


@pytest.fixture(autouse=True)
def random(folder):
    return np.random.default_rng(0)


def write_nodes(random, x):
    nodes = pd.DataFrame({"id": range(N_ROWS), "x": x, "y": random.choice(["a", "b"], N_ROWS)})
    nodes.to_csv("nodes.csv", index=False)
    edges = pd.DataFrame(random.integers(0, N_ROWS, (600, 2)), columns=["source", "target"])
    edges.to_csv("edges.csv", index=False)
    return nodes, edges


@pytest.mark.slow
def test_durations_are_read_as_their_seconds(random):
    seconds = random.integers(0, 9000, N_ROWS) + 0.5
    cells = [f"{s // 3600:.0f}:{s // 60 % 60:02.0f}:{s % 60:04.1f}" for s in seconds]
    nodes, edges = write_nodes(random, [cell.removeprefix("0:") for cell in cells])
    nodes["y"] = seconds + random.normal(0, 1200, N_ROWS)
    settings = {"path": nodes, "id": "id", "label": "y", "label_kind": "regression"}
    study = {
        "seeds": 1,
        "datasets": {"laps": {"nodes": settings, "edges": {"path": edges}}},
        "experiments": [{"datasets": ["laps"], "models": ["trees"]}],
    }
    model = graphmill.fit(study=study, progress=False)
    same = ["1:23:45", "83:45", "5025", "0 days 01:23:45", "-1 days +25:23:45"]
    new = pd.DataFrame({"id": range(900, 907), "x": [*same, "0:30.5", "\\N"]})
    links = pd.DataFrame({"source": new.id, "target": 0})
    predictions = model.predict(new, links).prediction
    assert predictions[:5].nunique() == 1
    assert predictions[0] > predictions[5]
    settings["path"] = nodes.assign(x=seconds)
    plain = graphmill.fit(study=study, progress=False)
    np.testing.assert_allclose(model.predictions.prediction, plain.predictions.prediction)
    with pytest.raises(graphmill.GraphmillError, match="'DNF' is not a duration"):
        model.predict(new.assign(x="DNF"), links)


@pytest.mark.slow
@pytest.mark.parametrize(("trained", "other"), [("", ":00"), (":00", "")])
def test_a_time_of_day_must_keep_its_number_of_fields(random, trained, other):
    cells = [f"{hour:02}:30{trained}" for hour in random.integers(0, 24, N_ROWS)]
    nodes, edges = write_nodes(random, cells)
    entry = {"nodes": {"path": nodes, "id": "id", "label": "y"}, "edges": {"path": edges}}
    experiments = [{"datasets": ["visits"], "models": ["trees"]}]
    study = {"seeds": 1, "datasets": {"visits": entry}, "experiments": experiments}
    model = graphmill.fit(study=study, progress=False)
    links = pd.DataFrame({"source": [900], "target": 0})
    assert len(model.predict(pd.DataFrame({"id": [900], "x": f"09:30{trained}"}), links)) == 1
    with pytest.raises(graphmill.GraphmillError, match=f"'09:30{other}' is ambiguous"):
        model.predict(pd.DataFrame({"id": [900], "x": f"09:30{other}"}), links)


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        ([f"1:{second:02}.572" for second in range(60)], "number"),
        ([f"{number}:{number + 60}" for number in range(10)], "category"),
        ([*range(1, 30), "R", "D"], "category"),
        (["09:30", "10:15", "09:30:15"], "category"),
        (["45:30", "59:15", "1:00:15"], "number"),
    ],
)
def test_the_kind_of_digits_with_colons_or_letters(random, cells, kind):
    write_nodes(random, np.resize(cells, N_ROWS))
    assert f"x ({kind})" in command("init", "nodes.csv", "edges.csv", "--label", "y")


def test_a_letter_among_amounts_is_still_an_error(random):
    write_nodes(random, [*random.integers(20, 900, N_ROWS - 1), "X"])
    printed = command("init", "nodes.csv", "edges.csv", "--label", "y", succeeds=False)
    assert "'X' is not a number" in printed


@pytest.mark.parametrize(
    ("codes", "is_linked"),
    [
        (["NA", "FR", "DE", "US"], True),
        (["NA", "Oslo", "Lima", "Rome"], False),
        (["\\N", "FR", "DE", "US"], False),
    ],
)
def test_na_is_an_alternate_key_only_among_codes_like_it(random, codes, is_linked):
    def count_links(spellings):
        Path("export").mkdir(exist_ok=True)
        pd.DataFrame({"id": range(4), "code": spellings}).to_csv("export/lands.csv", index=False)
        shops = pd.DataFrame({"id": range(N_ROWS), "land": np.resize(spellings, N_ROWS), "y": y})
        shops.to_csv("export/shops.csv", index=False)
        flags = ("--label", "shops.y", "--link", "shops.land=lands.code", "--force")
        printed = command("init", "--tables", "export", *flags)
        return [line for line in printed.splitlines() if line.startswith(("Edges", "Links"))]

    y = random.choice(["a", "b"], N_ROWS)
    assert (count_links(codes) == count_links(["XX", *codes[1:]])) == is_linked


def test_the_context_between_a_user_and_an_item_is_no_relation(random):
    users, items = random.integers(0, 60, (2, 900))
    log = {"user": users, "device": random.choice(["ios", "web"], 900), "item": items}
    pd.DataFrame(log).to_csv("log.csv", index=False)
    assert "Not used: device" in command("init", "log.csv", "--task", "recommend")
    assert "relation" not in written_dataset()["edges"]


def test_numbered_relations_are_kept(random):
    triples = random.integers(0, [200, 200, 46], (2000, 3))
    pd.DataFrame(triples, columns=["source", "target", "relation_id"]).to_csv("kg.csv", index=False)
    command("init", "kg.csv", "--task", "link")
    assert written_dataset()["edges"]["relation"] == "relation_id"


def test_a_date_offset_is_a_duration(random):
    placed = pd.Timestamp("2021") + pd.to_timedelta(random.integers(0, 400, N_ROWS), "D")
    orders = pd.DataFrame({"customer_id": random.integers(0, 40, N_ROWS), "placed": placed})
    tables = {"customers": pd.DataFrame({"customer_id": range(40)}), "orders": orders}
    with pytest.raises(graphmill.GraphmillError, match="within='18mo'` is too long"):
        graphmill.fit(tables, any="orders", within=2 * pd.DateOffset(months=9))
