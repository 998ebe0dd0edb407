"""A study's scores as tables: a row for each seed, or for each configuration."""

from typing import Any

import pyarrow as pa

from .entries import Entry
from .leaderboard import Leaderboard

TEXT = pa.string()
WHOLE = pa.int64()
REAL = pa.float64()
RESULTS_COLUMNS = pa.schema(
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
LEADERBOARD_COLUMNS = pa.schema(
    {
        "dataset": TEXT,
        "rank": WHOLE,
        "model": TEXT,
        "sampler": TEXT,
        "variant": TEXT,
        "metric": TEXT,
        "validation": REAL,
        "validation_std": REAL,
        "test": REAL,
        "test_std": REAL,
        "expected": REAL,
        "seeds": WHOLE,
        "seconds": REAL,
        "peak_mb": REAL,
    }
)


def results_table(boards: list[Leaderboard], seeds: int) -> pa.Table:
    """The table of results.csv. A configuration that has not been run gets `seeds` rows."""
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
            design = {"model": entry.model, "sampler": entry.sampler, "variant": entry.variant}
            rows += [problem | design | row for row in entry.rows or missing]
    return _table(rows, RESULTS_COLUMNS, boards)


def leaderboard_table(boards: list[Leaderboard]) -> pa.Table:
    """A row for each configuration, best first, with means over its finished `seeds`.

    Only the winner has `expected`, the test score to quote for it. With several splits that comes
    from choosing within each, and else it is the winner's `test`.
    """
    rows = [_leaderboard_row(board, entry) for board in boards for entry in board.entries]
    return _table(rows, LEADERBOARD_COLUMNS, boards)


def _leaderboard_row(board: Leaderboard, entry: Entry) -> dict[str, Any]:
    row: dict[str, Any] = {
        "dataset": board.problem.name,
        "rank": board.rank(entry),
        "model": entry.model,
        "sampler": entry.sampler,
        "variant": entry.detail,
        "metric": board.metric,
        "seeds": len(entry.run.finished),
    }
    if not entry.run.finished:
        return row
    row["seconds"] = entry.seconds
    row["peak_mb"] = entry.megabytes
    for column in ("validation", "test", *(f"test_{metric}" for metric in board.other_metrics)):
        if entry.values(column):
            row[column] = entry.spread(column).mean
            row[f"{column}_std"] = entry.spread(column).deviation
    if board.rank(entry) == 1 and board.final_part == "test" and (best := board.best()):
        row["expected"] = best.spread("test").mean
    return row


def _table(rows: list[dict[str, Any]], columns: pa.Schema, boards: list[Leaderboard]) -> pa.Table:
    """Those columns of the rows, and then one for each further test score."""
    further = {f"test_{metric}": REAL for board in boards for metric in board.other_metrics}
    return pa.Table.from_pylist(rows, pa.schema([*columns, *further.items()]))
