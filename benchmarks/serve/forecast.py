"""The cost of one customer's forecast by `auto`, among 100,000 and among 10M orders.

`auto` is trained once, on the small shop. The large model is that one, updated with a shop that has
100 times the customers and the same 100 products. So both have the same members, and in the large
one each product is a hub with 100,000 orders.
"""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from timing import BATCH, WORK, Row, latency, loaded

import graphmill
from graphmill.datasets.readers import orders

SIZES = (100_000, 10_000_000)
N_PRODUCTS = 100
N_CALLS = 200
N_EXPLAINED = 20


def shop(n_orders: int) -> dict:
    settings = orders.Settings(customers=n_orders // 18, products=N_PRODUCTS, orders=100)
    tables = orders.generate(settings)
    return tables | {"orders": tables["orders"][:n_orders]}


def trained(n_orders: int) -> Path:
    path = WORK / f"forecast-{n_orders}.h5"
    if path.exists():
        return path
    WORK.mkdir(parents=True, exist_ok=True)
    if n_orders == SIZES[0]:
        tables = {name: table.to_pandas() for name, table in shop(n_orders).items()}
        label: dict = {"any": "orders", "entity": "customers", "within": "60d"}
        model = graphmill.fit(tables, **label, outcome=["orders.late"], known_after="7d")
    else:
        model = graphmill.load(trained(SIZES[0])).update(shop(n_orders))
    model.save(path)
    return path


def measure(n_orders: int) -> list[Row]:
    model, sizes = loaded(trained(n_orders), "predict(ids=[1])")
    now = pd.Timestamp(model.predict(ids=[1]).time[0])
    ids = (1 + np.random.default_rng(0).integers(n_orders // 18, size=BATCH)).tolist()
    placed = now + pd.to_timedelta([1, 2, 3], "h")
    new = pd.DataFrame({"order_id": n_orders + np.arange(1, 4), "placed": placed})
    new = new.assign(product_id=[1, 2, 3], amount=20.0, late=False)
    with_rows = [
        partial(model.predict, {"orders": new.assign(customer_id=id)}, ids=[id])
        for id in ids[:N_CALLS]
    ]
    singles = (partial(model.predict, ids=[id]) for id in ids[:N_CALLS])
    batch = list(dict.fromkeys(ids))
    results = {
        "stored entity": latency(singles, partial(model.predict, ids=batch), len(batch)),
        "entity with new rows": latency(with_rows),
        "explain": latency(partial(model.explain, [id]) for id in ids[:N_EXPLAINED]),
    }
    case = {"task": "forecast", "size": n_orders}
    return [case | {"request": kind} | times | sizes for kind, times in results.items()]


def rows() -> list[Row]:
    return [row for size in SIZES for row in measure(size)]
