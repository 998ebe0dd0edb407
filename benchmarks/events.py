"""A forecast at scale: `make bench-events`.

A generated shop of 10M orders with 1M examples, and one of a tenth of that, go from Parquet files
through `trees` and one epoch of `sage`. Then each model scores 100 new examples, given 100 new
orders. Memory is the peak of all processes of the command together.
"""

import argparse
import multiprocessing
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from commands import measured

from graphmill.datasets.readers import orders

WORK = Path("data/benchmarks/events")
REPORTS = Path("reports/benchmarks")
EVENTS_PER_EXAMPLE = 10
WINDOW = np.timedelta64(30, "D")
NEW_ROWS = 100
MODELS = {"trees": {}, "sage": {"epochs": 1}}


def write_tables(folder: Path, events: int) -> None:
    """An example is a customer on a random day, and its label whether they order in the window."""
    settings = orders.Settings(customers=events // 18, products=events // 1000, orders=100)
    tables = {name: table.to_pandas() for name, table in orders.generate(settings).items()}
    placed = tables["orders"] = tables["orders"][:events]
    assert len(placed) == events

    random = np.random.default_rng(0)
    examples = placed[placed.placed < placed.placed.max() - 2 * WINDOW].sample(
        events // EVENTS_PER_EXAMPLE, random_state=random
    )
    days = examples.placed.dt.floor("D") + pd.to_timedelta(
        random.integers(1, 30, len(examples)), "D"
    )
    targets = pd.DataFrame(
        {"customer_id": examples.customer_id, "day": days.astype(placed.placed.dtype)}
    )
    following = pd.merge_asof(
        targets.sort_values("day"),
        placed[["customer_id", "placed"]],
        left_on="day",
        right_on="placed",
        by="customer_id",
        direction="forward",
    )
    tables["targets"] = following.assign(orders=following.pop("placed") < following.day + WINDOW)

    now = placed.placed.max().ceil("D")
    new = placed.sample(NEW_ROWS, random_state=random)
    tables["new_orders"] = new.assign(order_id=new.order_id + 10 * events, placed=now)
    tables["new_targets"] = new[["customer_id"]].assign(day=now + pd.Timedelta(days=1))
    for name, table in tables.items():
        table.to_parquet(folder / f"{name}.parquet", index=False)


def write_study(folder: Path, model: str) -> None:
    links = {"customer_id": "customers", "product_id": "products"}
    nodes: dict[str, dict] = {
        "customers": {"id": "customer_id", "time": "joined"},
        "products": {"id": "product_id"},
        "orders": {"id": "order_id", "time": "placed", "links": links}
        | {"outcomes": ["late"], "known_after": "7d"},
    }
    targets = {"path": "targets.parquet", "type": "customers", "id": "customer_id", "time": "day"}
    dataset = {
        "nodes": [{"path": f"{name}.parquet", "type": name} | keys for name, keys in nodes.items()],
        "targets": targets | {"label": "orders", "within": "30d"},
    }
    experiment = {"datasets": ["shop"], "models": [model], "training": MODELS[model]}
    study = {"seeds": 1, "datasets": {"shop": dataset}, "experiments": [experiment]}
    (folder / f"{model}.yaml").write_text(yaml.safe_dump(study))


def steps(events: int) -> dict[str, dict[str, float]]:
    folder = WORK / str(events)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    # In a process of its own, which gives its memory back.
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        pool.apply(write_tables, (folder, events))
    for model in MODELS:
        write_study(folder, model)

    found = {"ingest and split": measured(folder, "run", "trees.yaml", "split")}
    for model in MODELS:
        found[f"{model}: train, export, report"] = measured(folder, "run", f"{model}.yaml")
        results = pd.read_csv(folder / "reports" / model / "results.csv").iloc[0]
        found[f"{model}: train, export, report"]["validation"] = 100 * results.validation
        tables = ["--nodes=orders=new_orders.parquet", "--nodes=targets=new_targets.parquet"]
        saved = f"reports/{model}/shop/model.h5"
        found[f"{model}: predict"] = measured(folder, "predict", saved, *tables, "--out=scored.csv")
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", nargs="+", type=int, default=[1_000_000, 10_000_000])
    tables = {events: pd.DataFrame(steps(events)).T for events in parser.parse_args().events}
    table = pd.concat(tables, names=["events", "step"]).round(1)
    REPORTS.mkdir(parents=True, exist_ok=True)
    table.to_csv(REPORTS / "events.csv")
    print(table.to_string())


if __name__ == "__main__":
    main()
