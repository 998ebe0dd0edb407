"""Predicting for new nodes with the default ensemble, on generated graphs of three sizes."""

from pathlib import Path

import numpy as np
import pandas as pd

import graphmill

WORK = Path("data/bench-serve")
SIZES = (5000, 50_000, 500_000)
N_CLASSES = 4
EDGES_PER_NODE = 5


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
    """Link each source to one of the first nodes, which is of its class in half of the edges."""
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
