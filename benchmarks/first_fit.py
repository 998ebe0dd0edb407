"""`make bench-start`: `graphmill.fit` on the tutorial's tables, beside an import of torch.

Each round is a new process. Its first `fit` includes importing Graphmill, torch and all other
libraries, and its second includes no import.
"""

import subprocess
import sys
from pathlib import Path
from statistics import median

import pyarrow as pa
from warm_start import import_seconds

from graphmill.io.writing import write_csv

ROUNDS = 5
EXAMPLE = Path(__file__).resolve().parents[1] / "docs/example"
PROGRAM = """
import time
for _ in range(2):
    start = time.perf_counter()
    import graphmill
    graphmill.fit("nodes.csv", "edges.csv", label="segment", device="cpu", progress=False)
    print(time.perf_counter() - start)
"""


def fit_seconds() -> list[float]:
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM], cwd=EXAMPLE)
    return list(map(float, printed.split()))


def main() -> None:
    fit_seconds()  # compiles the kernels
    rounds = [(import_seconds(), *fit_seconds()) for _ in range(ROUNDS)]
    torch, *fits = map(median, zip(*rounds, strict=True))
    rows = []
    for call, seconds in zip(("first", "second"), fits, strict=True):
        figures = {"fit_seconds": seconds, "import_torch_seconds": torch, "ratio": seconds / torch}
        rows.append({"call": call} | {key: round(value, 2) for key, value in figures.items()})
        print(rows[-1], flush=True)
    write_csv("reports/benchmarks/first-fit.csv", pa.Table.from_pylist(rows))


if __name__ == "__main__":
    main()
