"""The cost of one list and of one link's score, by `auto`, in a small graph and in a large one."""

import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd

import graphmill

WORK = Path("data/bench-serve")
SIZES = (5_000, 500_000)
N_ITEMS = 10_000
N_GENRES = 20
ROWS_PER_USER = 10
LINKS_PER_NODE = 4
COMMUNITY = 50
BATCH = 10_000
N_CALLS = 100


def interactions(n_users: int, rng: np.random.Generator) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Generate a catalogue, and a log in which each user favours one genre's popular items."""
    items = np.arange(N_ITEMS)
    catalogue = {"item": items, "genre": [f"genre {item % N_GENRES}" for item in items]}
    catalogue["price"] = rng.lognormal(3, 1, N_ITEMS).round(2)
    users = np.repeat(np.arange(n_users), ROWS_PER_USER)
    others = rng.integers(N_GENRES, size=len(users))
    genres = np.where(rng.random(len(users)) < 0.8, users % N_GENRES, others)
    ranks = (N_ITEMS // N_GENRES * rng.random(len(users)) ** 3).astype(int)
    log = pd.DataFrame({"user": users, "item": ranks * N_GENRES + genres})
    return pd.DataFrame(catalogue), log.drop_duplicates()


def friendships(n_nodes: int, rng: np.random.Generator) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Generate nodes with four noisy features of their community, which most links stay within."""
    communities = np.arange(n_nodes) // COMMUNITY
    x = rng.normal(size=(n_nodes // COMMUNITY, 4))[communities] + rng.normal(size=(n_nodes, 4))
    nodes = pd.DataFrame(x.round(3), columns=list("abcd")).assign(id=np.arange(n_nodes))
    sources = np.repeat(np.arange(n_nodes), LINKS_PER_NODE)
    near = communities[sources] * COMMUNITY + (COMMUNITY * rng.random(len(sources)) ** 2).astype(
        int
    )
    targets = np.where(rng.random(len(sources)) < 0.9, near, rng.integers(n_nodes, size=len(near)))
    edges = pd.DataFrame({"source": sources, "target": targets})
    return nodes, edges[sources != targets].drop_duplicates()


TASKS = {
    "recommend": (interactions, ["--id=item", "--source=user", "--target=item"]),
    "link": (friendships, ["--id=id", "--undirected"]),
}


def trained(task: str, size: int) -> Path:
    """Return the file of the task's default model, which is trained on the first call."""
    folder = WORK / f"{task}-{size}"
    if not any(folder.glob("reports/study/*/model.h5")):
        folder.mkdir(parents=True, exist_ok=True)
        generate, flags = TASKS[task]
        nodes, edges = generate(size, np.random.default_rng(0))
        nodes.to_parquet(folder / "nodes.parquet", index=False)
        edges.to_parquet(folder / "edges.parquet", index=False)
        (folder / "study.yaml").unlink(missing_ok=True)
        init = ["init", "nodes.parquet", "edges.parquet", f"--task={task}", *flags]
        for arguments in (init, ["run", "study.yaml", "export"]):
            command = [sys.executable, "-m", "graphmill", *arguments]
            subprocess.run(command, cwd=folder, check=True, stdout=sys.stderr)
    return next(folder.glob("reports/study/*/model.h5"))


def requests(
    model: graphmill.Model, task: str, size: int, n_rows: int, rng: np.random.Generator
) -> dict[str, Callable[[], object]]:
    """Draw a request of each kind for `n_rows` users or nodes, or all stored ones."""
    stored = rng.permutation(size)[:n_rows].tolist()
    if task == "recommend":
        _, log = interactions(n_rows, rng)
        new = log.assign(user=size + log.user)
        later = log[log.user < size].groupby("user").head(2)
        later = later.assign(user=np.array(stored)[later.user])
        return {
            "stored user": lambda: model.recommend(stored),
            "new user": lambda: model.recommend(edges=new),
            "stored user, new rows": lambda: model.recommend(edges=later),
        }
    ids = size + np.arange(n_rows)
    nodes = pd.DataFrame(rng.normal(size=(n_rows, 4)), columns=list("abcd")).assign(id=ids)
    first = rng.integers(size // COMMUNITY, size=n_rows) * COMMUNITY
    targets = first[:, None] + rng.random((n_rows, COMMUNITY)).argsort(axis=1)[:, :4]
    edges = pd.DataFrame({"source": ids.repeat(3), "target": targets[:, :3].ravel()})
    new_pairs = pd.DataFrame({"source": ids, "target": targets[:, 3]})
    pairs = pd.DataFrame(targets[:, :2], columns=["source", "target"])
    return {
        "stored node": lambda: model.recommend(items=stored),
        "new node": lambda: model.recommend(items=ids, nodes=nodes, edges=edges),
        "stored pair": lambda: model.predict(pairs=pairs),
        "new node's pair": lambda: model.predict(nodes, edges, pairs=new_pairs),
    }


def seconds(call: Callable[[], object]) -> float:
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def lightgbm_seconds() -> float:
    """Return the median time that LightGBM takes for one row of a pandas frame."""
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(2000, 20))).add_prefix("x")
    model = lightgbm.LGBMRegressor(verbose=-1).fit(frame, frame.sum(axis=1))
    row = frame[:1]
    return float(np.median([seconds(lambda: model.predict(row)) for _ in range(N_CALLS)]))


def start_seconds(code: str) -> float:
    command = [sys.executable, "-c", code]
    return min(seconds(lambda: subprocess.run(command, check=True)) for _ in range(3))


def measure(task: str, size: int, torch_seconds: float) -> list[dict]:
    path = trained(task, size)
    argument = "users" if task == "recommend" else "items"
    start = start_seconds(
        f"import graphmill; graphmill.load({str(path)!r}).recommend({argument}=[1])"
    )
    graphmill.load(path)  # so that the imports and the compiled kernels are not traced
    tracemalloc.start()
    model = graphmill.load(path)
    n_bytes = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    members = [part["model"]["name"] for part in model._stored.metadata.estimator.get("parts", [])]

    rng = np.random.default_rng(1)
    singles = [requests(model, task, size, 1, rng) for _ in range(N_CALLS)]
    results = []
    for kind, batch in requests(model, task, size, BATCH, rng).items():
        one = float(np.median([seconds(calls[kind]) for calls in singles]))
        n_rows = min(BATCH, size) if kind.startswith(("stored user", "stored node")) else BATCH
        results.append(
            {
                "task": task,
                "size": size,
                "members": " ".join(members) or model._stored.metadata.model.name,
                "request": kind,
                "one_ms": 1e3 * one,
                "times_lightgbm": one / lightgbm_seconds(),
                "batch_ms_per_row": 1e3 * seconds(batch) / n_rows,
                "memory_mb": n_bytes / 1e6,
                "file_mb": path.stat().st_size / 1e6,
                "start_s": start,
                "times_torch_import": start / torch_seconds,
            }
        )
    return results


def rows() -> list[dict]:
    """Measure each kind of request. The memory is all that `load` allocates and keeps."""
    torch_seconds = start_seconds("import torch")
    return [row for task in TASKS for size in SIZES for row in measure(task, size, torch_seconds)]


if __name__ == "__main__":
    print(pd.DataFrame(rows()).round(2).to_string(index=False))
