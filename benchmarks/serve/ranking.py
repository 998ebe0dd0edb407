"""The cost of one list and of one link's score, by `auto`, in a small graph and in a large one."""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from timing import BATCH, WORK, Row, latency, loaded

import graphmill

SIZES = (5_000, 500_000)
N_ITEMS = 10_000
N_GENRES = 20
ROWS_PER_USER = 10
LINKS_PER_NODE = 4
COMMUNITY = 50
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
        "new node": lambda: model.recommend(items=ids.tolist(), nodes=nodes, edges=edges),
        "stored pair": lambda: model.predict(pairs=pairs),
        "new node's pair": lambda: model.predict(nodes, edges, pairs=new_pairs),
    }


def measure(task: str, size: int) -> list[Row]:
    argument = "users" if task == "recommend" else "items"
    model, sizes = loaded(trained(task, size), f"recommend({argument}=[1])")
    rng = np.random.default_rng(1)
    singles = [requests(model, task, size, 1, rng) for _ in range(N_CALLS)]
    results = []
    for kind, batch in requests(model, task, size, BATCH, rng).items():
        n_rows = min(BATCH, size) if kind.startswith(("stored user", "stored node")) else BATCH
        times = latency((calls[kind] for calls in singles), batch, n_rows)
        results.append({"task": task, "size": size, "request": kind} | times | sizes)
    return results


def rows() -> list[Row]:
    return [row for task in TASKS for size in SIZES for row in measure(task, size)]
