"""The table of results.csv: a row for each seed of each configuration."""

from typing import Any

import pyarrow as pa

from graphmill.reporting.leaderboard import Leaderboard

TEXT = pa.string()
WHOLE = pa.int64()
REAL = pa.float64()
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
        "embedding_spread": REAL,
        "homophily": REAL,
        "chosen": TEXT,
        "search_seconds": REAL,
        "hag_saving": REAL,
    }
)


def results_table(boards: list[Leaderboard], seeds: int) -> pa.Table:
    """`seeds` is how many rows a configuration gets that has not been run."""
    missing = [{"seed": seed, "status": "missing"} for seed in range(seeds)]
    rows: list[dict[str, Any]] = []
    for board in boards:
        problem = {
            "dataset": board.problem.name,
            "task": board.problem.task,
            "metric": board.metric,
            "generated": board.problem.generated,
            "homophily": board.description.homophily if board.described else None,
        }
        for entry in board.entries:
            rows += [problem | vars(entry) | row for row in entry.rows or missing]
    further = {f"test_{metric}": REAL for board in boards for metric in board.further}
    return pa.Table.from_pylist(rows, pa.schema([*COLUMNS, *further.items()]))
