"""The leakage audit's share of the time from `init` to the report: `make bench-leakage`.

A generated shop goes from Parquet files through `init` and `run`. Both audit it once. The largest
runs `trees` alone, which makes the share larger than it is under `auto`.
"""

import argparse
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import yaml
from pyarrow import parquet

from graphmill.audit.findings import audit
from graphmill.data.ingestion import training_graph
from graphmill.datasets.readers import orders
from graphmill.schema.infer import InputTables, infer_schema
from graphmill.schema.options import InitOptions
from graphmill.settings.audit import HeldOut

WORK = Path("data/benchmarks/audit")
REPORT = Path("reports/benchmarks/audit-cost.csv")
QUESTION = {"any": "orders", "entity": "customers", "within": "90d"}
MAX_AUTO_EVENTS = 100_000


def command_seconds(*arguments: str) -> float:
    start = time.perf_counter()
    command = [sys.executable, "-m", "graphmill", *arguments]
    subprocess.run(command, cwd=WORK, check=True, capture_output=True)
    return time.perf_counter() - start


def audit_seconds() -> float:
    tables = InputTables(linked=[str(WORK / "export")])
    dataset = infer_schema(tables, InitOptions.of(QUESTION)).dataset()
    graph = training_graph(dataset)
    start = time.perf_counter()
    audit(dataset, graph, HeldOut())
    return time.perf_counter() - start


def measure(n_events: int) -> dict[str, object]:
    shutil.rmtree(WORK, ignore_errors=True)
    (WORK / "export").mkdir(parents=True)
    settings = orders.Settings(customers=n_events // 18, products=20 + n_events // 1000, orders=100)
    for name, table in orders.generate(settings).items():
        parquet.write_table(table[:n_events], WORK / f"export/{name}.parquet")
    flags = (f"--{key}={value}" for key, value in QUESTION.items())
    seconds = {"init": command_seconds("init", "--tables=export", *flags)}
    models = "auto" if n_events <= MAX_AUTO_EVENTS else ["trees"]
    study = yaml.safe_load((WORK / "study.yaml").read_bytes())
    study["experiments"][0]["models"] = models
    (WORK / "study.yaml").write_text(yaml.safe_dump(study))
    seconds["run"] = command_seconds("run", "study.yaml")
    both_audits = 2 * audit_seconds()
    share = both_audits / (sum(seconds.values()) - both_audits)
    return {"events": n_events, "models": models, **seconds, "audits": both_audits, "added": share}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", nargs="+", type=int, default=[5000, 100_000, 10_000_000])
    table = pd.DataFrame(map(measure, parser.parse_args().events)).round(3)
    REPORT.parent.mkdir(parents=True, exist_ok=True)
    table.to_csv(REPORT, index=False)
    print(table.to_string(index=False))


if __name__ == "__main__":
    main()
