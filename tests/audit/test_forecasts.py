"""Leaks in the linked tables of a forecast are excluded by default, and honest columns are not."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from support.commands import graphmill as command
from support.exports import CHURN, day, fit_trees, init, inputs_of, lender, quoted, shop

import graphmill

DEFAULTS = ["--label", "loans.defaulted"]
pytestmark = pytest.mark.usefixtures("folder")


def with_aggregate(tables, aggregate, until=720):
    orders = tables["orders"][tables["orders"].placed < day(until)]
    values = aggregate(orders.groupby("customer_id"))
    return tables | {"customers": tables["customers"].assign(x=values)}


@pytest.mark.slow
def test_a_count_as_of_the_export_is_excluded_and_the_score_is_honest():
    tables, _ = shop()
    clean = quoted(fit_trees(init(tables, *CHURN)[1]))
    tables = with_aggregate(tables, lambda orders: orders.size())
    tables["customers"] = tables["customers"].fillna(0)
    output, entry = init(tables, *CHURN)
    assert quoted(fit_trees(entry)) == clean == pytest.approx(86, abs=3)
    assert "customers.x, because it follows the number of linked rows of orders" in output
    assert quoted(fit_trees(init(tables, *CHURN, "--trust", "customers.x")[1])) > 95


@pytest.mark.parametrize("until", [720, 690])
@pytest.mark.parametrize(
    "aggregate",
    [
        lambda orders: orders.size(),
        lambda orders: np.log1p(orders.amount.sum()),
        lambda orders: orders.amount.mean().round(2),
        lambda orders: orders.amount.max(),
        lambda orders: orders.amount.last(),
        lambda orders: (day(720) - orders.placed.max()).dt.days,
        lambda orders: orders.placed.max(),
        lambda orders: pd.cut(orders.amount.sum(), [0, 50, 200, np.inf], labels=list("abc")),
    ],
    ids=["count", "sum", "mean", "maximum", "latest", "recency", "last date", "bucket"],
)
def test_an_aggregate_of_later_rows_is_excluded(aggregate, until):
    _, entry = init(with_aggregate(shop()[0], aggregate, until), *CHURN)
    assert inputs_of(entry) == {"customers", "orders", "orders.amount"}


def test_an_aggregate_that_is_copied_into_the_events_is_excluded():
    tables, _ = shop()
    tables["orders"]["x"] = tables["orders"].groupby("customer_id").amount.transform("sum")
    assert inputs_of(init(tables, *CHURN)[1]) == {"customers", "orders", "orders.amount"}


@pytest.mark.parametrize("has_update_time", [False, True])
def test_a_status_as_of_the_export_is_excluded(has_update_time):
    tables, has_quit = shop()
    customers = tables["customers"].assign(status=np.where(has_quit, "closed", "open"))
    if has_update_time:
        customers["updated_at"] = customers.joined.where(~has_quit, day(719))
    _, entry = init(tables | {"customers": customers}, *CHURN)
    assert inputs_of(entry) == {"customers", "orders", "orders.amount"}


def test_strong_honest_columns_survive():
    frequent, rare = shop(700, 5, seed=1)[0], shop(700, 120, seed=2)[0]
    for table in rare.values():
        table["customer_id"] += 700
    customers = pd.concat(
        [frequent["customers"].assign(tier="gold"), rare["customers"].assign(tier="basic")]
    )
    orders = pd.concat([frequent["orders"], rare["orders"]], ignore_index=True)
    orders["order_id"] = orders.index
    # A running total is known at its own row's time, and an order's total when its lines are.
    orders["spent_so_far"] = orders.groupby("customer_id").amount.cumsum()
    lines = orders[["order_id"]].assign(price=orders.amount / 2).loc[orders.index.repeat(2)]
    payments = orders[["order_id", "amount"]].assign(paid=orders.placed + pd.Timedelta("3D"))
    tables = {"customers": customers, "orders": orders, "lines": lines, "payments": payments}
    output, entry = init(tables, *CHURN)
    assert "leaks" not in entry
    assert {"customers.tier", "orders.spent_so_far", "orders.amount", "lines"} <= inputs_of(entry)
    assert "no timestamp of their own: lines" in output


@pytest.mark.slow
def test_a_linked_column_that_equals_a_later_label_is_excluded():
    tables = lender()
    tables["customers"]["blocked"] = tables["loans"].defaulted
    assert quoted(fit_trees(init(tables, *DEFAULTS)[1])) == pytest.approx(50, abs=10)


def test_a_flag_that_any_of_several_labels_sets_is_excluded():
    tables = lender(3000)
    tables["loans"]["customer_id"] //= 3
    blocked = tables["loans"].groupby("customer_id").defaulted.max()
    tables["customers"] = tables["customers"][:1000].assign(blocked=blocked)
    assert "customers.blocked" not in inputs_of(init(tables, *DEFAULTS)[1])


def test_a_column_that_is_filled_in_after_the_label_is_excluded():
    tables = lender()
    loans = tables["loans"]
    loans["recovered"] = (loans.amount / 2).where((loans.defaulted == 1) & (loans.index % 3 > 0))
    features = inputs_of(init(tables, *DEFAULTS)[1])
    assert "loans.recovered" not in features
    assert "loans.amount" in features


@pytest.mark.slow
def test_an_undated_table_of_events_is_not_used_until_it_is_vouched_for():
    tables = lender()
    tables["collections"] = tables["loans"].query("defaulted == 1")[["customer_id"]]
    assert quoted(fit_trees(init(tables, *DEFAULTS)[1])) == pytest.approx(50, abs=10)
    for flags in (["--trust", "collections"], ["--time", "collections=none"]):
        assert "collections" in inputs_of(init(tables, *DEFAULTS, *flags)[1])


@pytest.mark.slow
def test_an_inherited_timestamp_is_a_guess():
    tables, has_quit = shop()
    last_orders = tables["orders"].groupby("customer_id").order_id.last()
    tables["complaints"] = last_orders[has_quit[last_orders.index]].to_frame().assign(topic="late")
    assert "complaints" not in inputs_of(init(tables, *CHURN)[1])
    model = fit_trees(init(tables, *CHURN, "--trust", "complaints")[1])
    model.report("report.html")
    page = Path("report.html").read_text()
    assert "The timestamps of complaints are a guess" in page
    assert "The study trusts these inputs" in page


def test_a_study_that_lists_a_suspect_column_is_refused_until_it_trusts_it():
    _, entry = init(with_aggregate(shop()[0], lambda orders: orders.size()), *CHURN)
    customers = entry["nodes"][0]
    customers["features"] = ["x"]
    with pytest.raises(graphmill.GraphmillError, match=r"(?s)customers\.x follows.*`trust"):
        fit_trees(entry)
    with pytest.raises(graphmill.GraphmillError, match=r"Did you mean 'customers\.x'"):
        fit_trees(entry | {"trust": ["customer.x"]})


@pytest.mark.slow
def test_run_excludes_a_default_feature_and_trust_restores_an_excluded_one(caplog):
    tables = with_aggregate(shop()[0], lambda orders: orders.size())
    _, entry = init(tables, *CHURN)
    assert quoted(fit_trees(entry | {"trust": ["customers.x"]})) > 95
    del entry["leaks"], entry["nodes"][0]["features"]
    model = fit_trees(entry)
    assert quoted(model) < 90
    assert "customers.x follows the number of linked rows" in caplog.text
    model.report("report.html")
    assert (
        "The leakage audit excluded these inputs: customers.x follows"
        in Path("report.html").read_text()
    )


@pytest.mark.slow
def test_fit_shares_the_audit_and_predicts_from_the_whole_export(caplog):
    tables = lender(600)
    tables["customers"]["blocked"] = tables["loans"].defaulted
    tables["collections"] = tables["loans"].query("defaulted == 1")[["customer_id"]]
    model = graphmill.fit(tables, label="loans.defaulted", time_limit=20, progress=False)
    assert model.leaderboard.test.max() < 0.75
    assert "`trust='customers.blocked'` keeps it" in caplog.text
    assert len(model.predict(tables)) == 600


def test_the_audit_reads_no_test_label():
    tables = lender()
    loans = tables["loans"]
    is_test = loans.issued > loans.issued.quantile(0.85)
    # The column gives away the test labels alone, of which there are as many as it needs.
    tables["customers"]["blocked"] = loans.defaulted.where(is_test, 0)
    assert "customers.blocked" in inputs_of(init(tables, *DEFAULTS)[1])
    tables["customers"]["blocked"] = loans.defaulted.where(
        loans.issued < loans.issued.quantile(0.4), 0
    )
    assert "customers.blocked" not in inputs_of(init(tables, *DEFAULTS)[1])


@pytest.mark.slow
def test_the_report_names_unverified_columns_with_the_score_without_them():
    tables = lender(3000)
    noise = np.random.default_rng(1).normal(size=3000)
    tables["customers"]["risk"] = (1.5 * tables["loans"].defaulted + noise).round(2)
    model = fit_trees(init(tables, *DEFAULTS)[1], models="auto", training={"epochs": 1})
    model.report("report.html")
    page = " ".join(Path("report.html").read_text().split())
    assert "were known at prediction time: customers.risk, customers.age" in page
    without, full = map(float, page.split("Trained without them, trees gets ")[1].split()[0:8:7])
    assert without == pytest.approx(50, abs=8)
    assert full == pytest.approx(85, abs=6)


@pytest.mark.slow
@pytest.mark.parametrize("trust", [[], ["--trust", "customers.x"]])
def test_a_forecast_far_from_the_recent_rate_says_so(trust, caplog):
    tables = with_aggregate(shop()[0], lambda orders: orders.size())
    tables["customers"] = tables["customers"].fillna(0)
    fit_trees(init(tables, *CHURN, *trust)[1]).report("report.html")
    for text in (caplog.text, Path("report.html").read_text()):
        assert ("and the latest labels have" in text) == bool(trust)


@pytest.mark.slow
def test_the_columns_of_a_real_dump_are_excluded_without_a_hint(mirror):
    (folder,) = Path(mirror).glob("gagolews/teaching-data/travel*")
    question = ["--any", "Posts", "--entity", "Users", "--within", "90d", "--via", "OwnerUserId"]
    command("init", "--tables", folder, *question, "--unknown-nodes", "add")
    (entry,) = yaml.safe_load(Path("study.yaml").read_text())["datasets"].values()
    as_of_dump = {
        "Users": "Reputation Views UpVotes DownVotes LastAccessDate",
        "Posts": "Score ViewCount AnswerCount CommentCount FavoriteCount AcceptedAnswerId "
        "ClosedDate CommunityOwnedDate LastActivityDate LastEditDate LastEditorUserId",
        "Comments": "Score",
    }
    names = {f"{table}.{name}" for table in as_of_dump for name in as_of_dump[table].split()}
    assert set(entry["leaks"]) == {*names, "Tags"}
    assert not names & inputs_of(entry)


@pytest.mark.slow
def test_state_as_of_the_export_is_excluded_from_a_period_of_validity():
    random = np.random.default_rng(0)
    n = 1500
    changed = random.uniform(400, 700, n)
    has_changed = random.random(n) < 0.5
    first = {
        "valid_from": day(random.uniform(0, 100, n)),
        "valid_to": day(changed).where(has_changed),
    }
    plans = pd.DataFrame({"customer_id": np.arange(n), **first, "is_current": ~has_changed})
    later = plans[has_changed].assign(valid_from=plans.valid_to, valid_to=pd.NaT, is_current=True)
    tables = lender(n)
    tables["loans"] = tables["loans"].assign(
        issued=day(random.uniform(100, 400, n)), defaulted=has_changed * 1
    )
    tables["plans"] = pd.concat([plans, later]).assign(
        price=lambda t: random.choice([5, 9], len(t))
    )
    _, entry = init(tables, *DEFAULTS)
    assert quoted(fit_trees(entry)) == pytest.approx(50, abs=10)
    assert list(entry["leaks"]) == ["plans.is_current"]


def test_a_side_table_is_audited_like_its_parent():
    tables, _ = shop()
    counts = np.bincount(tables["orders"].customer_id, minlength=1500)
    tables["crm"] = tables["customers"][["customer_id"]].assign(x=counts, code=np.arange(1500) % 7)
    assert list(init(tables, *CHURN)[1]["leaks"]) == ["crm.x"]


def test_a_column_that_knows_the_next_row_is_excluded():
    tables, _ = shop(gap=20)
    placed = tables["orders"].groupby("customer_id").placed
    tables["orders"]["days_to_next"] = -placed.diff(-1).dt.days
    tables["orders"]["days_since_previous"] = placed.diff().dt.days
    assert list(init(tables, *CHURN)[1]["leaks"]) == ["orders.days_to_next"]


def test_two_columns_that_determine_a_later_label_are_excluded():
    tables = lender()
    owed, repaid = np.random.default_rng(1).poisson(2, (2, 1500))
    tables["loans"] = tables["loans"].assign(
        owed=owed, repaid=repaid, defaulted=1 * (owed > repaid)
    )
    _, entry = init(tables, *DEFAULTS, "--known-after", "30d")
    assert list(entry["leaks"]) == ["loans.owed", "loans.repaid"]


def test_a_due_date_survives_and_a_date_of_repayment_does_not():
    tables, random = lender(), np.random.default_rng(1)
    loans = tables["loans"]
    loans["due"] = loans.issued + pd.to_timedelta(random.choice([30, 90, 360], 1500), "D")
    loans["repaid"] = loans.issued + pd.to_timedelta(random.integers(1, 9, 1500), "D")
    _, entry = init(tables, *DEFAULTS, "--time", "loans.issued")
    assert list(entry["leaks"]) == ["loans.repaid"]


def test_a_seasonal_segment_survives():
    tables, _ = shop(4000, gap=20)
    tables["customers"]["skis"] = tables["customers"].customer_id % 2 == 0
    orders = tables["orders"]
    tables["orders"] = orders[
        (orders.customer_id % 2 == 0) == orders.placed.dt.month.isin([11, 12, 1, 2, 3])
    ]
    assert "leaks" not in init(tables, *CHURN)[1]


def test_trusting_an_undated_table_does_not_trust_its_columns():
    tables, _ = shop()
    notes = tables["customers"][["customer_id"]][:1200]
    tables["notes"] = notes.assign(x=np.bincount(tables["orders"].customer_id)[:1200])
    assert list(init(tables, *CHURN, "--trust", "notes")[1]["leaks"]) == ["notes.x"]


@pytest.mark.slow
def test_a_study_runs_when_the_audit_leaves_the_examples_without_links():
    loans = lender()["loans"].drop(columns="customer_id")
    tables = {
        "loans": loans,
        "collections": loans.query("defaulted == 1")[["loan_id"]].assign(fee=5),
    }
    _, entry = init(tables, *DEFAULTS, "--id", "collections=none")
    assert inputs_of(entry) == {"loans", "loans.amount"}
    assert quoted(fit_trees(entry, models="auto", training={"epochs": 1})) == pytest.approx(
        50, abs=10
    )


def test_a_late_foreign_key_is_excluded_with_the_table_that_only_it_reached():
    tables, random = lender(), np.random.default_rng(1)
    teams = np.where(tables["loans"].defaulted, 0, random.integers(1, 9, 1500))
    tables["customers"]["team_id"] = [f"T{team}" for team in teams]
    tables["teams"] = pd.DataFrame(
        {"team_id": [f"T{n}" for n in range(9)], "size": range(9, 0, -1)}
    )
    assert inputs_of(init(tables, *DEFAULTS)[1]) == {
        "customers",
        "customers.age",
        "loans",
        "loans.amount",
    }


def test_a_key_to_the_last_order_is_excluded():
    tables, _ = shop()
    tables["customers"]["last_order_id"] = tables["orders"].groupby("customer_id").order_id.max()
    _, entry = init(tables, *CHURN)
    assert list(entry["leaks"]) == ["customers.last_order_id"]


def test_a_word_that_gives_a_later_label_away_excludes_its_text():
    tables = lender()
    states = np.where(tables["loans"].defaulted, "passed to collections", "in good standing")
    tables["customers"]["note"] = [f"Call {n} about the account: {s}" for n, s in enumerate(states)]
    assert list(init(tables, *DEFAULTS)[1]["leaks"]) == ["customers.note"]


def test_a_linked_column_may_determine_a_label_that_is_known_at_once():
    tables = lender()
    tables["customers"]["limit"] = (
        tables["loans"].amount * np.random.default_rng(1).uniform(1, 1.3, 1500)
    ).round()
    label = ["--label", "loans.amount", "--known-after"]
    assert "leaks" not in init(tables, *label, "0")[1]
    assert "customers.limit" in init(tables, *label, "30d")[1]["leaks"]


@pytest.mark.slow
def test_a_leak_of_a_rare_label_is_found():
    tables = lender(100_000)
    tables["loans"]["defaulted"] = 1 * (np.random.default_rng(1).random(100_000) < 0.001)
    tables["customers"]["blocked"] = tables["loans"].defaulted
    assert list(init(tables, *DEFAULTS)[1]["leaks"]) == ["customers.blocked"]


@pytest.mark.slow
def test_an_aggregate_is_found_when_few_entities_have_any_row():
    tables, _ = shop(400)
    idle = pd.DataFrame({"customer_id": np.arange(400, 100_000), "joined": day(1)})
    tables["customers"] = pd.concat([tables["customers"], idle], ignore_index=True)
    _, entry = init(with_aggregate(tables, lambda orders: orders.amount.sum()), *CHURN)
    assert list(entry["leaks"]) == ["customers.x"]


@pytest.mark.parametrize("is_outcome", [False, True])
def test_a_state_of_an_example_that_was_updated_later_is_excluded(is_outcome):
    """A date whose lag decides the label is no update, so the column that causes it survives."""
    tables, random = lender(), np.random.default_rng(1)
    loans = tables["loans"]
    agrees = random.random(1500) < 0.9
    loans["grade"] = np.where(loans.defaulted == agrees, "poor", "good")
    days = 1 + random.exponential(3, 1500) + 20 * is_outcome * loans.defaulted
    loans["touched"] = loans.issued + pd.to_timedelta(days.round(), "D")
    _, entry = init(tables, *DEFAULTS, "--time", "loans.issued")
    assert ("loans.grade" in inputs_of(entry)) == is_outcome


def test_a_noisy_total_of_labels_is_excluded_and_the_true_strength_survives():
    random = np.random.default_rng(0)
    strength = random.normal(size=400)
    home = random.integers(400, size=2500)
    away = (home + random.integers(1, 400, 2500)) % 400
    margin = random.poisson(np.exp(0.4 + 0.3 * (strength[home] - strength[away])))
    margin -= random.poisson(np.exp(0.2 - 0.3 * (strength[home] - strength[away])))
    wins = np.bincount(home, margin > 0, 400) + np.bincount(away, margin < 0, 400)
    matches = {"match_id": np.arange(2500), "played": day(random.uniform(0, 900, 2500))}
    matches |= {"home_team_id": home, "away_team_id": away, "home_win": (margin > 0).astype(int)}
    tables = {
        "teams": pd.DataFrame({"team_id": np.arange(400), "wins": wins, "budget": strength}),
        "matches": pd.DataFrame(matches),
    }
    _, entry = init(tables, "--label", "matches.home_win", "--known-after", "1d")
    assert list(entry["leaks"]) == ["teams.wins"]
