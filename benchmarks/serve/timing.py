"""The yardsticks and the measurements that the benchmarks of a saved model share."""

import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd

import graphmill

WORK = Path("data/bench-serve")
BATCH = 10_000
N_STARTS = 3

Call = Callable[[], object]
Row = dict[str, Any]


def seconds(call: Call) -> float:
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


@cache
def lightgbm_call() -> Call:
    """Score one row of a pandas frame, by `Booster.predict`, which is LightGBM's fastest way."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(5000, 6))).add_prefix("x")
    frame["region"] = pd.Categorical(random.choice(list("ABCDEFGH"), len(frame)))
    labels = frame.x0 + random.normal(size=len(frame)) > 0
    booster = lightgbm.train(
        {"objective": "binary", "verbose": -1}, lightgbm.Dataset(frame, labels)
    )
    row = frame[:1]
    return lambda: booster.predict(row, num_threads=1)


def latency(calls: Iterable[Call], batch: Call | None = None, batch_rows: int = BATCH) -> Row:
    """Time distinct requests of one row, and then LightGBM, and any request of a whole batch."""
    times = [seconds(call) for call in calls]
    median = float(np.median(times))
    yardstick = float(np.median([seconds(lightgbm_call()) for _ in range(200)]))
    row = {"ms": 1e3 * median, "max_ms": 1e3 * max(times[1:]), "lightgbm_ms": 1e3 * yardstick}
    row["times_lightgbm"] = median / yardstick
    return row | ({"batch_ms_per_row": 1e3 * seconds(batch) / batch_rows} if batch else {})


def start_seconds(code: str) -> float:
    """Return the shortest time that a new Python process takes for some code."""
    command = [sys.executable, "-c", code]
    return min(seconds(lambda: subprocess.run(command, check=True)) for _ in range(N_STARTS))


def loaded(path: Path, first_call: str) -> tuple[graphmill.Model, Row]:
    """Load a model, and measure its sizes and a new process's time to answer `model.first_call`.

    `cache_mb` is part of the file, and `memory_mb` is all that `load` keeps, with the file's copy.
    """
    start = start_seconds(f"import graphmill; graphmill.load({str(path)!r}).{first_call}")
    graphmill.load(path)  # so that the imports and the compiled kernels are not traced
    tracemalloc.start()
    model = graphmill.load(path)
    n_bytes = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    parts = model._stored.metadata.estimator.get("parts", [])
    members = [part["model"]["name"] for part in parts if part["weight"]]
    return model, {
        "members": " ".join(members) or model._stored.metadata.model.name,
        "file_mb": path.stat().st_size / 1e6,
        "cache_mb": sum(array.nbytes for array in model._stored.cache.values()) / 1e6,
        "memory_mb": n_bytes / 1e6,
        "start_s": start,
        "times_torch_import": start / start_seconds("import torch"),
    }
