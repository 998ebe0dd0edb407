"""A study's runs, gathered into leaderboards and into the rows of results.csv."""

from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, NamedTuple

import pyarrow as pa

from graphmill.graph.artifact import Artifact, Facts
from graphmill.graph.runs import Run, read_run

TEXT, WHOLE, REAL = pa.string(), pa.int64(), pa.float64()
COLUMNS = pa.schema(
    {
        "dataset": TEXT,
        "task": TEXT,
        "model": TEXT,
        "sampler": TEXT,
        "variant": TEXT,
        "seed": WHOLE,
        "status": TEXT,
        "metric": TEXT,
        "validation": REAL,
        "test": REAL,
        "epochs": WHOLE,
        "train_seconds": REAL,
        "peak_mb": REAL,
        "preprocess_seconds": REAL,
        "cpu_seconds": REAL,
        "threads": WHOLE,
        "device": TEXT,
        "peak_gpu_mb": REAL,
        "kept_epoch": WHOLE,
        "parameters": WHOLE,
        "split": WHOLE,
        "generated": pa.bool_(),
        "converge_seconds": REAL,
        "batch_nodes": REAL,
        "batch_edges": REAL,
        "estimator_variance": REAL,
        "estimator_error": REAL,
        "empty_rows": REAL,
        "label_entropy": REAL,
        "utilisation": REAL,
        "sampling_cpu_seconds": REAL,
        "sampling_mb": REAL,
    }
)


class Spread(NamedTuple):
    """The mean over seeds, and the sample standard deviation if there are several."""

    mean: float
    deviation: float | None


@dataclass(frozen=True)
class Entry:
    """A configuration and its run. One that has not been run has no seeds."""

    model: str
    sampler: str
    variant: str
    baseline: bool
    classical: bool
    run: Run

    @property
    def label(self) -> str:
        return (
            self.model
            + f", {self.sampler}" * (not self.classical)
            + (f" ({self.variant})" if self.variant else "")
        )

    @property
    def records(self) -> list[Facts]:
        return [
            seed.facts
            | {f"test_{name}": score for name, score in seed.facts["further"].items()}
            | {"preprocess_seconds": sum(p["seconds"] for p in seed.facts["preprocessing"])}
            for seed in self.run.seeds
        ]

    def spread(self, column: str) -> Spread:
        """Of a column of results.csv, over the seeds that finished."""
        values = [record[column] for record in self.records if record["status"] == "ok"]
        return Spread(fmean(values), stdev(values) if len(values) > 1 else None)


@dataclass(frozen=True)
class Board:
    """One problem: its part of the manifest, and its entries from best to worst."""

    problem: Facts
    entries: list[Entry]

    @property
    def scored(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.run.finished]

    @property
    def further(self) -> list[str]:
        """The test scores that the task gives beside the chosen metric."""
        return list(self.scored[0].run.finished[0].facts["further"]) if self.scored else []

    @property
    def unit(self) -> str:
        """What the split holds out."""
        return "nodes" if self.graph["of"] == "nodes" else "edges"

    @property
    def sampled(self) -> list[tuple[int, Entry]]:
        """The ranks and entries that read blocks, unless all of them take the whole graph."""
        ranked = [(n, e) for n, e in enumerate(self.scored, 1) if "batch_edges" in e.records[0]]
        return ranked if any(entry.sampler != "full" for _, entry in ranked) else []

    def exported_to(self, folder: Path) -> bool:
        """Whether the model there is this board's winner, and not that of an earlier run."""
        model, winner = folder / self.problem["name"] / "model.h5", self.scored[0].run
        origin = winner.origin | {"seed": winner.best_seed.facts["seed"]}
        return model.is_file() and Artifact(model, "model").origin == origin

    @property
    def graph(self) -> Facts:
        return next((entry.run.graph for entry in self.entries if entry.run.seeds), {})

    @property
    def judged(self) -> str:
        """The column that says how good an entry is: `test`, unless there are no test nodes."""
        return "test" if not self.graph or self.graph["sizes"][2] else "validation"

    @property
    def preprocessing(self) -> list[Facts]:
        """Each piece once, however many runs shared it."""
        pieces = [p for entry in self.entries for r in entry.records for p in r["preprocessing"]]
        return list({(p["method"], p["view"], str(p["options"])): p for p in pieces}.values())


def load_boards(manifest: Facts) -> list[Board]:
    boards = []
    for problem in manifest["datasets"]:
        entries = [Entry(**row | {"run": _run(row["run"])}) for row in problem["configurations"]]
        # Stable even in reverse, so a tie goes to the earlier entry, as in the export stage.
        boards.append(Board(problem, sorted(entries, key=lambda e: e.run.merit, reverse=True)))
    return boards


def _run(path: str) -> Run:
    return read_run(path) if Path(path).exists() else Run([], {}, {})


def results_table(boards: list[Board], seeds: int) -> pa.Table:
    rows: list[dict[str, Any]] = []
    for board in boards:
        problem = board.problem | {"dataset": board.problem["name"]}
        for entry in board.entries:
            missing = [{"seed": seed, "status": "missing"} for seed in range(seeds)]
            rows += [problem | vars(entry) | record for record in entry.records or missing]
    further = dict.fromkeys(f"test_{name}" for board in boards for name in board.further)
    return pa.Table.from_pylist(rows, pa.schema([*COLUMNS, *((name, REAL) for name in further)]))
