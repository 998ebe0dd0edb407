"""Exports with a known truth, and what `init` and a run of trees make of them."""

import numpy as np
import pandas as pd
from support.commands import graphmill as command
from support.questions import export, written_dataset

import graphmill

START = pd.Timestamp("2023-01-01")
CHURN = ["--any", "orders", "--entity", "customers", "--within", "60d"]


def day(days):
    return START + pd.to_timedelta(np.round(np.asarray(days, float) * 86_400), "s")


def shop(n=1500, gap=60, seed=0):
    """Customers join in the first 432 of 720 days, order every `gap` days, and quit after 400."""
    random = np.random.default_rng(seed)
    joined = random.uniform(0, 432, n)
    active_days = np.minimum(random.exponential(400, n), 720 - joined)
    owners = np.repeat(np.arange(n), random.poisson(active_days / gap))
    placed = joined[owners] + random.random(len(owners)) * active_days[owners]
    customers = pd.DataFrame({"customer_id": np.arange(n), "joined": day(joined)})
    amounts = random.lognormal(3, 1, len(owners)).round(2)
    orders = pd.DataFrame({"customer_id": owners, "placed": day(placed), "amount": amounts})
    orders = orders.sort_values("placed", ignore_index=True).rename_axis("order_id").reset_index()
    return {"customers": customers, "orders": orders}, joined + active_days < 720


def lender(n=1500, seed=0):
    """Each customer has one loan, and a fifth of the loans default at random."""
    random = np.random.default_rng(seed)
    customers = pd.DataFrame({"customer_id": np.arange(n), "age": random.integers(20, 70, n)})
    loans = {
        "loan_id": np.arange(n),
        "customer_id": np.arange(n),
        "issued": day(random.uniform(0, 700, n)),
        "amount": random.lognormal(8, 1, n).round(),
        "defaulted": (random.random(n) < 0.2).astype(int),
    }
    return {"customers": customers, "loans": pd.DataFrame(loans)}


def random_edges(n, n_edges, seed=0):
    pairs = np.random.default_rng(seed).integers(n, size=(n_edges, 2))
    return pd.DataFrame(pairs[pairs[:, 0] != pairs[:, 1]], columns=["source", "target"])


def init(tables, *flags):
    """Write the tables and run `init`. Returns its output, and the study's data set."""
    export(tables)
    paths = (
        [f"export/{name}.csv" for name in tables] if "edges" in tables else ["--tables", "export"]
    )
    output = command("init", *paths, *flags, "--force")
    return output, written_dataset()


def inputs_of(entry):
    """The tables of a data set, and their feature columns as TYPE.COLUMN."""
    tables = entry["nodes"] if isinstance(entry["nodes"], list) else [entry["nodes"]]
    names = {table.get("type", "node"): table.get("features", []) for table in tables}
    return {*names, *(f"{name}.{column}" for name in names for column in names[name])}


def fit_trees(entry, **experiment):
    experiments = [{"datasets": ["d"], "models": ["trees"]} | experiment]
    study = {"seeds": 1, "datasets": {"d": entry}, "experiments": experiments}
    return graphmill.fit(study=study, progress=False)


def quoted(model):
    """The winner's test score, in points."""
    return 100 * model.leaderboard.to_pylist()[0]["test"]
