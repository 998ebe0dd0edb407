"""What one more trivial job costs, beside an import of torch: `make bench-start`.

A study of few jobs and one of many run from scratch on one core, each job training a tiny model
for one epoch. The difference in wall time, per job, includes Snakemake's share.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import pyarrow as pa
import yaml

from graphmill.io.writing import write_csv

FEW = 2
MANY = 22
REPEATS = 3
SNAKEFILE = Path(__file__).resolve().parents[1] / "Snakefile"
# The target `train` leaves out the report, whose work grows with the study.
COMMANDS = {
    "graphmill run": ["graphmill", "run", "study.yaml", "train"],
    "snakemake": ["snakemake", "train", "-s", str(SNAKEFILE), "--config", "study=study.yaml"],
}


def seconds_of(arguments: list[str], folder: str = ".") -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, *arguments], cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - started


def study_seconds(command: list[str], jobs: int) -> float:
    models = [{"name": "gcn", "width": 4 + number} for number in range(jobs)]
    experiment = {"datasets": ["karate"], "models": models, "training": {"epochs": 1}}
    study = {"seeds": 1, "device": "cpu", "experiments": [experiment]}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "study.yaml").write_text(yaml.safe_dump(study))
        return seconds_of(["-m", *command, "--cores", "1"], folder)


def job_seconds(command: list[str]) -> float:
    return (study_seconds(command, MANY) - study_seconds(command, FEW)) / (MANY - FEW)


def import_seconds() -> float:
    """Without the interpreter's own start and end."""
    timer = "import time; t = time.perf_counter(); import torch; print(time.perf_counter() - t)"
    return float(subprocess.check_output([sys.executable, "-c", timer]))


def main() -> None:
    study_seconds(COMMANDS["graphmill run"], FEW)  # compiles the kernels
    rows = []
    for name, command in COMMANDS.items():
        job = median(job_seconds(command) for _ in range(REPEATS))
        torch = median(import_seconds() for _ in range(REPEATS))
        figures = {"job_seconds": job, "import_torch_seconds": torch, "ratio": job / torch}
        rows.append({"command": name} | {key: round(value, 2) for key, value in figures.items()})
        print(rows[-1], flush=True)
    write_csv("reports/benchmarks/warm-start.csv", pa.Table.from_pylist(rows))


if __name__ == "__main__":
    main()
