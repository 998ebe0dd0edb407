"""A user's tables: writing them, and reading them as the ingest stage does."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from graphmill.datasets.readers import tables as table_reader
from graphmill.storage.artifact import Artifact
from graphmill.storage.graphs import write_graph

NODES = "id,size,label\na,1.5,x\nb,2.25,y\nc,-3,x\nd,,\n"
EDGES = "source,target\na,b\nb,c\n"


def write(path, content):
    """Write text, bytes or a DataFrame, and return the path."""
    if isinstance(content, pd.DataFrame):
        content = content.to_csv(index=False)
    Path(path).write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def read(nodes=NODES, edges=EDGES, *, node_keys=None, edge_keys=None, **keys):
    """The graph of two tables. A `path` among the keys stands for a file that is already there."""
    node_keys = {"path": write("nodes.csv", nodes), "label": "label"} | (node_keys or {})
    edge_keys = {"path": write("edges.csv", edges)} | (edge_keys or {})
    return table_reader.read(
        table_reader.Settings(nodes=[node_keys], edges=[edge_keys], **keys), []
    )


def features_of(graph):
    features = graph.nodes.features
    return features.toarray() if sparse.issparse(features) else features


def edges_of(graph):
    """Return the weight of each directed edge, by (source, target)."""
    ids, entries = graph.nodes.ids.to_pylist(), graph.edges.to_scipy().tocoo()
    return {(ids[u], ids[v]): w for v, u, w in zip(*entries.coords, entries.data, strict=True)}


def content_of(graph):
    """All that training reads, in a form that compares with ==."""
    nodes = graph.nodes
    return (
        *(nodes.ids.to_pylist(), nodes.classes, str(nodes.labels.tolist())),
        *(features_of(graph).tolist(), edges_of(graph)),
        {name: roles.tolist() for name, roles in nodes.splits.items()},
    )


def digest_of(graph):
    write_graph("digested.h5", graph.without_cells(), {})  # raw cells name their file
    return Artifact("digested.h5").digest


def shop(count=200, seed=0):
    """Customers of three segments, which both the features and the edges predict."""
    random = np.random.default_rng(seed)
    group = np.arange(count) % 3
    nodes = pd.DataFrame(
        {
            "id": [f"n{number}" for number in range(count)],
            "age": (30 + 10 * group + random.normal(0, 8, count)).round(1),
            "region": np.array(["north", "south", "west"])[
                np.where(random.random(count) < 0.5, group, random.integers(3, size=count))
            ],
            "label": np.array(["a", "b", "c"])[group],
        }
    )
    sources = random.integers(count, size=4 * count)
    targets = (sources + 3 * random.integers(1, count // 6, size=len(sources))) % (count // 3 * 3)
    edges = pd.DataFrame({"source": nodes.id[sources].array, "target": nodes.id[targets].array})
    return nodes, edges


def own_dataset(nodes, edges, node_keys=None, edge_keys=None, **keys):
    """The tables on disk, and their entry in a study."""
    return {
        "nodes": {"path": write("nodes.csv", nodes), "label": "label"} | (node_keys or {}),
        "edges": {"path": write("edges.csv", edges)} | (edge_keys or {}),
    } | keys
