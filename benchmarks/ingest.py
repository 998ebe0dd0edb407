"""`make bench-ingest`: `init` and `ingest` beside a plain pyarrow and scipy script.

Each runs as a whole command in a new process, so start-up counts. The three take turns, and the
table has the median of each. An argument limits the largest case, in millions of rows.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from graphmill.io.writing import write_csv

ROUNDS = 3
ROWS_PER_ID = 10
GRAPHMILL = str(Path(sys.executable).with_name("graphmill"))
SCRIPT = str(Path(__file__).with_name("ingest_script.py").resolve())


def _people(random: np.random.Generator, count: int, prefix: str) -> dict[str, object]:
    return {
        "id": pa.array([f"{prefix}-{n:012x}" for n in random.choice(2**48, count, replace=False)]),
        "age": random.integers(18, 90, count),
        "spend": random.lognormal(size=count).round(2),
        "region": random.choice(["north", "east", "south", "west"], count),
    }


def write_graph(edges: int) -> None:
    random = np.random.default_rng(0)
    count = edges // ROWS_PER_ID
    segment = random.choice(["student", "family", "business"], count)
    nodes = pa.table(_people(random, count, "user") | {"segment": segment})
    ends = {
        end: nodes["id"].take(random.integers(count, size=edges)) for end in ("source", "target")
    }
    csv.write_csv(nodes, "nodes.csv")
    csv.write_csv(pa.table(ends), "edges.csv")


def write_export(orders: int) -> None:
    random = np.random.default_rng(0)
    customers = pa.table(_people(random, orders // ROWS_PER_ID, "user"))
    products = pa.table(_people(random, 10_000, "product")).drop_columns("age")
    seconds = np.sort(random.integers(2 * 365 * 86_400, size=orders))
    columns = {
        "order_id": np.arange(orders),
        "customer_id": customers["id"].take(random.integers(len(customers), size=orders)),
        "product_id": products["id"].take(random.integers(len(products), size=orders)),
        "placed": np.datetime64("2023-01-01T00:00:00") + seconds,
        "amount": random.lognormal(3, size=orders).round(2),
    }
    Path("export").mkdir()
    for name, table in (
        ("customers", customers),
        ("products", products),
        ("orders", pa.table(columns)),
    ):
        csv.write_csv(table, f"export/{name}.csv")


def write_job() -> None:
    """Write the ingest job of the study, as the workflow hands it to the stage."""
    from graphmill.study.plan import Plan
    from graphmill.study.resolve import load_study

    plan = Plan([load_study(Path("study.yaml"))])
    Path("job.json").write_text(plan.jobs[plan.outputs("ingest")[0]].to_json())


CASES: dict[str, tuple[Callable[[int], None], list[str], tuple[int, ...]]] = {
    "graph": (write_graph, ["nodes.csv", "edges.csv", "--label", "segment"], (1, 5, 20)),
    "export": (
        write_export,
        ["--tables", "export", "--any", "orders", "--entity", "customers", "--within", "90d"],
        (5,),
    ),
}


def measure(command: list[str]) -> tuple[float, float]:
    """Run a command, and return its seconds and its peak memory in MB."""
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} failed.")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6


def compare(case: str, millions: int) -> dict[str, object]:
    write, arguments, _ = CASES[case]
    commands = {
        "script": [sys.executable, SCRIPT, case],
        "init": [GRAPHMILL, "init", *arguments, "--force"],
        "ingest": [GRAPHMILL, "stage", "job.json", "--threads", str(os.cpu_count())],
    }
    # These run in another process, because a child's peak memory starts from its parent's.
    with ProcessPoolExecutor(1) as pool:
        pool.submit(write, millions * 10**6).result()
        measure(commands["init"])
        pool.submit(write_job).result()
    rounds = [{name: measure(command) for name, command in commands.items()} for _ in range(ROUNDS)]
    seconds = {name: statistics.median(run[name][0] for run in rounds) for name in commands}
    return {
        "case": case,
        "million_rows": millions,
        **{f"{name}_seconds": round(value, 2) for name, value in seconds.items()},
        **{
            f"{name}_ratio": round(seconds[name] / seconds["script"], 2)
            for name in ("init", "ingest")
        },
        **{f"{name}_mb": round(rounds[0][name][1]) for name in commands},
    }


def main(limit: float) -> None:
    rows = []
    for case, (*_, sizes) in CASES.items():
        for millions in (size for size in sizes if size <= limit):
            with tempfile.TemporaryDirectory() as folder, chdir(folder):
                rows.append(compare(case, millions))
            print(rows[-1], flush=True)
    write_csv("reports/benchmarks/ingest.csv", pa.Table.from_pylist(rows))


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else np.inf)
