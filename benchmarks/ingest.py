"""Time and peak memory of the ingest stage on CSV files with text ids: `make bench-ingest`.

Each size runs as the workflow runs it, in a process of its own, so start-up and checksums count.
"""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from graphmill.io.writing import write_csv
from graphmill.study.plan import Plan
from graphmill.study.resolve import load_study

SIZES = (10**6, 3 * 10**6, 10**7)
EDGES_PER_NODE = 10
STUDY = """
datasets: {big: {nodes: {path: nodes.csv, label: segment}, edges: {path: edges.csv}}}
experiments: [{datasets: [big], models: [gcn]}]
"""


def write_tables(edges: int) -> None:
    random = np.random.default_rng(0)
    count = edges // EDGES_PER_NODE
    ids = pa.array([f"user-{n:012x}" for n in random.choice(2**48, count, replace=False)])
    nodes = {
        "id": ids,
        "age": random.integers(18, 90, count),
        "spend": random.lognormal(size=count).round(2),
        "region": random.choice(["north", "east", "south", "west"], count),
        "segment": random.choice(["student", "family", "business"], count),
    }
    ends = {end: ids.take(random.integers(count, size=edges)) for end in ("source", "target")}
    csv.write_csv(pa.table(nodes), "nodes.csv")
    csv.write_csv(pa.table(ends), "edges.csv")
    Path("study.yaml").write_text(STUDY)


def measure(edges: int) -> dict[str, float]:
    # Elsewhere, because a child's peak memory starts from its parent's.
    with ProcessPoolExecutor(1) as pool:
        pool.submit(write_tables, edges).result()
    plan = Plan([load_study(Path("study.yaml"))])
    Path("job.json").write_text(plan.jobs[plan.outputs("ingest")[0]].to_json())
    start = time.perf_counter()
    with Path("job.json").open() as job:
        stage = subprocess.Popen([Path(sys.executable).with_name("graphmill"), "stage"], stdin=job)
        _, status, usage = os.wait4(stage.pid, 0)
    if status:
        sys.exit("The ingest stage failed.")
    return {
        "edges": edges,
        "file_mb": round(Path("edges.csv").stat().st_size / 1e6),
        "seconds": round(time.perf_counter() - start, 1),
        "peak_mb": round(usage.ru_maxrss * 1024 / 1e6),
    }


def main() -> None:
    rows = []
    for edges in SIZES:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            rows.append(measure(edges))
        print(rows[-1], flush=True)
    write_csv("reports/benchmarks/ingest.csv", pa.Table.from_pylist(rows))


if __name__ == "__main__":
    main()
