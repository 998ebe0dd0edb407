"""Substitute features for nodes that have none: one-hot ids, or degree statistics."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from .record import Adjacency, Graph

# Past this, updating a vector per node at every step costs more than the rest of the step.
MAX_EMBEDDED_NODES = 200_000
DEGREE_CLASSES = 16


def with_stand_in(graph: Graph, choice: str, node_type: str = "node") -> Graph:
    """Give a featureless node type one-hot `ids` or its `structure` as features."""
    nodes = graph.node_types[node_type]
    if nodes.features.shape[1]:
        return graph
    if choice == "auto":
        choice = "ids" if len(nodes) <= MAX_EMBEDDED_NODES else "structure"
    if choice == "ids":
        features = one_hot(np.arange(len(nodes)), len(nodes))
    elif choice == "structure" and graph.homogeneous:
        features = degree_profile(graph.edges)
    else:  # the type is all that is known, and a model learns the structure from the neighbours'
        choice = "type"
        features = np.ones((len(nodes), 1), np.float32)
    nodes = replace(nodes, features=features, encoding=replace(nodes.encoding, stand_in=choice))
    return replace(graph, node_types=graph.node_types | {node_type: nodes})


def one_hot(indices: np.ndarray, width: int) -> sparse.csr_array:
    """Return one-hot rows, which make the first layer's weights an embedding table."""
    parts = (np.ones(len(indices), np.float32), indices, np.arange(len(indices) + 1))
    return sparse.csr_array(parts, shape=(len(indices), width))


def degree_profile(edges: Adjacency) -> np.ndarray:
    """Return (n, 21) inductive features, like Cai and Wang's local degree profile.

    With l = log(1 + in-degree), they are l, the same of the out-degree and of the total weight, the
    mean and the deviation of l among the neighbours, and ⌊log₂(1 + in-degree)⌋ one-hot.
    """
    degrees = np.diff(edges.indptr)
    adjacency = replace(edges, weights=None).to_scipy()
    log_in = np.log1p(degrees)
    log_out = np.log1p(np.bincount(edges.indices, minlength=edges.node_count))
    mean = adjacency @ log_in / np.maximum(degrees, 1)
    square = adjacency @ log_in**2 / np.maximum(degrees, 1)
    deviation = np.sqrt(np.maximum(square - mean**2, 0))
    classes = np.minimum(np.log2(1 + degrees).astype(int), DEGREE_CLASSES - 1)
    profile = [log_in, log_out, np.log1p(edges.weighted_degrees), mean, deviation]
    bands = np.eye(DEGREE_CLASSES, dtype=bool)[classes]
    return np.column_stack([*profile, bands]).astype(np.float32)
