"""`make bench`: Graphmill and its peers in turn on each case, each in a process of its own.

With names of cases as arguments, it runs those alone and writes no table.
"""

import json
import os
import subprocess
import sys
import timeit
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from cases import CASES, FOLDER, THREADS, Part
from comparison import Rows, compared, fastest, medians, require_agreement
from inputs import write_inputs

from graphmill.io.writing import write_csv
from graphmill.runner.launch import job_environment
from graphmill.study.job import ALLOCATOR

PYTHONS = {
    "graphmill": sys.executable,
    "torch": sys.executable,
    "dgl": ".peers/dgl/bin/python",
    "pyg": ".peers/pyg/bin/python",
}
# A shared machine's speed drifts, so the sides take turns several times.
ROUNDS = 3


def measured(case: str, side: str, ways: Collection[str] = ()) -> Rows:
    output = FOLDER / f"{case}-{side}.json"
    script = Path(__file__).with_name(f"with_{side}.py")
    # The peers get the environment of Graphmill's jobs too, with its huge pages and its allocator.
    environment = os.environ | ALLOCATOR | job_environment(THREADS) | {"DGLBACKEND": "pytorch"}
    command = [PYTHONS[side], "-W", "ignore", str(script), case, str(output), *ways]
    subprocess.run(command, env=environment, check=True)
    return [{"case": case, "side": side} | row for row in json.loads(output.read_bytes())]


def contest(case: str) -> tuple[Rows, Rows]:
    """Our rows and the peers'. After the first round, only their fastest ways go on."""
    ours = measured(case, "graphmill")
    peers = [row for side in CASES[case].peers for row in measured(case, side)]
    require_agreement(ours, peers, CASES[case].tolerance)
    leaders = fastest(peers)
    for _ in range(ROUNDS - 1):
        ours += measured(case, "graphmill")
        for side in {row["side"] for row in leaders}:
            peers += measured(case, side, {row["way"] for row in leaders})
    return medians(ours), medians(peers)


def bandwidth(ours: Rows) -> Rows:
    """What both passes of aggregation read and write on the large graph, beside a plain sum."""
    torch.set_num_threads(THREADS)
    ones = torch.ones(2**28)
    given = np.load(Part("large", "gcn").path)
    streaming = ones.nbytes / min(timeit.repeat(ones.sum, number=1, repeat=10)) / 1e9
    entries = len(given["indices"])
    nodes = len(given["indptr"]) - 1
    table = []
    for row in (row for row in ours if row["dataset"] == "large"):
        speed = 2 * (4 * row["width"] * (entries + nodes) + 8 * entries) / row["ms"] / 1e6
        speeds = {"gb_per_s": speed, "streaming_gb_per_s": streaming, "share": speed / streaming}
        table.append({"case": row["case"], "width": row["width"]} | speeds)
    return table


def main(chosen: list[str]) -> None:
    write_inputs()
    table = []
    details = Rows()
    for case in chosen or CASES:
        ours, peers = contest(case)
        table.append(compared(ours, peers))
        details += ours + peers
    ours = [row for row in details if row["side"] == "graphmill"]
    tables = {"cpu": table, "cpu-details": details, "cpu-bandwidth": bandwidth(ours)}
    for name, rows in tables.items() if not chosen else ():
        write_csv(f"reports/benchmarks/{name}.csv", pa.Table.from_pylist(rows))


if __name__ == "__main__":
    main(sys.argv[1:])
