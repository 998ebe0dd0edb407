"""The peer of `make bench-ingest`: the least that a script must do to turn the tables into arrays.

It reads the files with threads, resolves the ids and builds the adjacency. It checks nothing,
infers nothing, encodes no feature and writes no file.
"""

import sys

import numpy as np
from pyarrow import ChunkedArray, compute, csv
from scipy import sparse


def indices(keys: ChunkedArray, ids: ChunkedArray) -> np.ndarray:
    return compute.index_in(keys, ids.combine_chunks()).to_numpy()


def read_graph() -> sparse.csr_array:
    nodes, edges = csv.read_csv("nodes.csv"), csv.read_csv("edges.csv")
    sources, targets = (indices(edges[end], nodes["id"]) for end in ("source", "target"))
    ones = np.ones(len(edges), np.float32)
    adjacency = sparse.csr_array((ones, (targets, sources)), shape=(len(nodes), len(nodes)))
    return adjacency + adjacency.T


def read_export() -> list[np.ndarray]:
    orders = csv.read_csv("export/orders.csv")
    keys = [
        indices(orders[f"{name}_id"], csv.read_csv(f"export/{name}s.csv")["id"])
        for name in ("customer", "product")
    ]
    return [*keys, orders["placed"].to_numpy(), orders["amount"].to_numpy()]


if __name__ == "__main__":
    {"graph": read_graph, "export": read_export}[sys.argv[1]]()
