"""Predicting for new nodes with the default ensemble, on generated graphs of three sizes."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from timing import BATCH, WORK, Row, latency, loaded

import graphmill

SIZES = (5000, 50_000, 500_000)
N_CLASSES = 4
EDGES_PER_NODE = 5
N_CALLS = 200
N_EXPLAINED = 40


def customers(n_nodes: int, first_id: int = 0, seed: int = 0) -> pd.DataFrame:
    """Return rows with six weak numeric columns and a category. An id's class is its remainder."""
    random = np.random.default_rng(seed)
    ids = first_id + np.arange(n_nodes)
    classes = ids % N_CLASSES
    centres = np.random.default_rng(0).normal(0, 0.4, (N_CLASSES, 6))
    rows = pd.DataFrame((centres[classes] + random.normal(size=(n_nodes, 6))).round(3))
    regions = np.where(random.random(n_nodes) < 0.3, classes, random.integers(8, size=n_nodes))
    return rows.add_prefix("x").assign(
        id=[f"C{id}" for id in ids],
        region=np.array(list("ABCDEFGH"))[regions],
        label=np.array(["basic", "family", "business", "student"])[classes],
    )


def links(sources: np.ndarray, n_nodes: int, seed: int = 0) -> pd.DataFrame:
    """Link each source to one of the first nodes, more often one of its own class."""
    random = np.random.default_rng(seed)
    targets = (n_nodes * random.random(len(sources)) ** 2).astype(int)  # the first are hubs
    alike = targets - targets % N_CLASSES + sources % N_CLASSES
    targets = np.where(random.random(len(sources)) < 0.35, alike, targets)
    return pd.DataFrame(
        {"source": [f"C{n}" for n in sources], "target": [f"C{n}" for n in targets]}
    )


def model_path(n_nodes: int) -> Path:
    if not (path := WORK / f"nodes-{n_nodes}.h5").exists():
        edges = links(np.arange(n_nodes).repeat(EDGES_PER_NODE), n_nodes)
        WORK.mkdir(parents=True, exist_ok=True)
        graphmill.fit(customers(n_nodes), edges, label="label", progress=False).save(path)
    return path


def request(n_rows: int, n_nodes: int, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return new rows with three edges each to the stored nodes."""
    nodes = customers(n_rows, n_nodes, seed).drop(columns="label")
    return nodes, links(n_nodes + np.arange(n_rows).repeat(3), n_nodes, seed)


def measure(n_nodes: int) -> list[Row]:
    nodes, edges = (table.to_dict("list") for table in request(1, n_nodes, 0))
    frames = ", ".join(f"__import__('pyarrow').table({columns})" for columns in (nodes, edges))
    model, sizes = loaded(model_path(n_nodes), f"predict({frames})")
    requests = [request(1, n_nodes, seed) for seed in range(N_CALLS)]
    ids = [f"C{id}" for id in np.random.default_rng(0).integers(n_nodes, size=N_CALLS)]
    batch = partial(model.predict, *request(BATCH, n_nodes, 0))
    results = {
        "new node": latency((partial(model.predict, *tables) for tables in requests), batch),
        "stored node": latency(partial(model.predict, ids=[id]) for id in ids),
        "explain": latency(partial(model.explain, [id]) for id in ids[:N_EXPLAINED]),
    }
    return [
        {"task": "node", "size": n_nodes, "request": k} | row | sizes for k, row in results.items()
    ]


def rows() -> list[Row]:
    return [row for size in SIZES for row in measure(size)]
