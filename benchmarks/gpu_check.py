"""`make check-gpu`: the CUDA tests, the demo and `make bench-gpu`, each whether or not one fails.

It writes `reports/gpu/steps.csv`, with each step's log beside it. An argument names another study
for the benchmark.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

import pyarrow as pa
import torch

from graphmill.io.writing import write_csv

FOLDER = Path("reports/gpu")


def steps(study: str) -> dict[str, list[str]]:
    """The arguments of Python, by the name of the step."""
    return {
        "kernels": ["-m", "pytest", "tests/gpu"],
        # These are all tests that take a device, among them every allowed model with every sampler.
        "models": ["-m", "pytest", "--numprocesses", "4", "-k", "cuda"],
        "demo": ["-m", "graphmill", "run", "demo", "--keep-going"],  # which has `auto` in it
        "inputs": ["-m", "graphmill", "run", study, "split", "hag"],
        "benchmark": ["benchmarks/speed/gpu.py", study],
    }


def main(study: str = "benchmarks/speed/gpu.yaml") -> None:
    card = torch.cuda.get_device_name() if torch.cuda.is_available() else "none"
    print(f"GPU: {card}")
    FOLDER.mkdir(parents=True, exist_ok=True)
    rows = []
    for name, arguments in steps(study).items():
        started = time.perf_counter()
        with (FOLDER / f"{name}.log").open("w") as log:
            done = subprocess.run([sys.executable, *arguments], stdout=log, stderr=log)
        passed = done.returncode == os.EX_OK
        seconds = round(time.perf_counter() - started)
        print(f"{name}: {'passed' if passed else 'FAILED'} in {seconds} s", flush=True)
        rows.append({"step": name, "passed": passed, "seconds": seconds, "card": card})
        write_csv(FOLDER / "steps.csv", pa.Table.from_pylist(rows))
    if not torch.cuda.is_available():
        sys.exit("There is no GPU here, so these steps ran on the CPU and say nothing about one.")
    sys.exit(not all(row["passed"] for row in rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
