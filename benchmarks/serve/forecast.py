"""The cost of one customer's forecast by `auto`, among 100,000 and among 10M orders.

`auto` is trained once, on the small shop. The large model is that one, updated with a shop that has
100 times the customers and the same 100 products. So both have the same members, and in the large
one each product is a hub with 100,000 orders.
"""

import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd

import graphmill
from graphmill.datasets.readers import orders

WORK = Path("data/bench-serve")
SIZES = (100_000, 10_000_000)
N_PRODUCTS = 100
BATCH = 10_000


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
        label = {"any": "orders", "entity": "customers", "within": "60d"}
        model = graphmill.fit(tables, **label, outcome=["orders.late"], known_after="7d")
    else:
        model = graphmill.load(trained(SIZES[0])).update(shop(n_orders))
    model.save(path)
    return path


def milliseconds(call: Callable[[int], object], repeats: int) -> float:
    """Return the median time of calls with the arguments 0 to `repeats` − 1, after a first one."""
    call(repeats)
    seconds = []
    for number in range(repeats):
        start = time.perf_counter()
        call(number)
        seconds.append(time.perf_counter() - start)
    return 1000 * float(np.median(seconds))


def start_seconds(code: str) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", code], check=True)
    return time.perf_counter() - start


def lightgbm_milliseconds() -> float:
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(5000, 10))).add_prefix("x")
    labels = frame.x0 + rng.normal(size=len(frame)) > 0
    model, row = lightgbm.LGBMClassifier(verbose=-1).fit(frame, labels), frame[:1]
    return milliseconds(lambda _: model.predict_proba(row), 200)


def measure(n_orders: int) -> dict:
    path = trained(n_orders)
    tracemalloc.start()
    model = graphmill.load(path)
    now = pd.Timestamp(model.predict(ids=[1]).time[0])
    allocated = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    ids = (1 + np.random.default_rng(0).integers(n_orders // 18, size=BATCH)).tolist()
    placed = now + pd.to_timedelta([1, 2, 3], "h")
    new = pd.DataFrame({"order_id": n_orders + np.arange(1, 4), "placed": placed})
    new = new.assign(product_id=[1, 2, 3], amount=20.0, late=False)
    requests = [{"orders": new.assign(customer_id=customer)} for customer in ids[:301]]
    model.predict(requests[0], ids=ids[:1])
    first_answer = f"import graphmill; graphmill.load({str(path)!r}).predict(ids=[1])"
    return {
        "orders": n_orders,
        "LightGBM ms": lightgbm_milliseconds(),
        "one entity ms": milliseconds(lambda i: model.predict(ids=[ids[i]]), 300),
        "with at ms": milliseconds(lambda i: model.predict(ids=[ids[i]], at=placed[0]), 300),
        "with new rows ms": milliseconds(lambda i: model.predict(requests[i], ids=[ids[i]]), 300),
        "batch ms per row": milliseconds(lambda _: model.predict(ids=ids), 1) / BATCH,
        "explain ms": milliseconds(lambda i: model.explain([ids[i]]), 10),
        "prepared MB": allocated / 1e6,
        "file MB": path.stat().st_size / 1e6,
        "first answer s": start_seconds(first_answer),
        "import torch s": start_seconds("import torch"),
    }


def rows() -> list[dict]:
    """Measure each size. The memory is what `load` and a call allocate, beside the file's copy."""
    return [measure(size) for size in SIZES]


if __name__ == "__main__":
    print(pd.DataFrame(rows()).round(3).T.to_string(header=False))
