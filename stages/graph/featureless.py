"""Fallback features for nodes that have none: one-hot ids, or degree statistics."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from .halo import NO_HALO, Halo
from .record import Adjacency, Graph

# With more nodes, updating all embeddings at every step costs more than the rest of the step.
MAX_EMBEDDED_NODES = 200_000
N_DEGREE_BINS = 16


def with_fallback_features(graph: Graph, choice: str, node_type: str = "node") -> Graph:
    """Give a featureless node type one-hot `ids` or its `structure` as features."""
    nodes = graph.node_types[node_type]
    if nodes.features.shape[1]:
        return graph
    if choice == "auto":
        choice = "ids" if len(nodes) <= MAX_EMBEDDED_NODES else "structure"
    if choice == "ids":
        features = one_hot(np.arange(len(nodes)), len(nodes))
    elif choice == "structure" and graph.is_homogeneous:
        features = degree_profile(graph.edges)
    else:  # a constant feature, so that a model learns the structure from the neighbours' types
        choice = "type"
        features = np.ones((len(nodes), 1), np.float32)
    nodes = replace(nodes, features=features, encoding=replace(nodes.encoding, stand_in=choice))
    return replace(graph, node_types=graph.node_types | {node_type: nodes})


def one_hot(indices: np.ndarray, width: int) -> sparse.csr_array:
    """Return one-hot rows, which make the first layer's weights an embedding table."""
    parts = (np.ones(len(indices), np.float32), indices, np.arange(len(indices) + 1))
    return sparse.csr_array(parts, shape=(len(indices), width))


def degree_profile(edges: Adjacency, halo: Halo = NO_HALO) -> np.ndarray:
    """Return (n, 21) inductive features, like Cai and Wang's local degree profile.

    The columns are l = log(1 + in-degree), log(1 + out-degree), log(1 + weighted in-degree), the
    mean and standard deviation of the neighbours' l, and the one-hot bin ⌊log₂(1 + in-degree)⌋.
    """
    degrees = np.diff(edges.indptr)
    adjacency = replace(edges, weights=None).to_scipy()
    log_in = halo.exchange("log_degrees", np.log1p(degrees))
    log_out = np.log1p(np.bincount(edges.indices, minlength=edges.n_nodes))
    mean = adjacency @ log_in / np.maximum(degrees, 1)
    mean_square = adjacency @ log_in**2 / np.maximum(degrees, 1)
    std = np.sqrt(np.maximum(mean_square - mean**2, 0))
    bins = np.minimum(np.log2(1 + degrees).astype(int), N_DEGREE_BINS - 1)
    profile = [log_in, log_out, np.log1p(edges.weighted_degrees), mean, std]
    profile.append(np.eye(N_DEGREE_BINS, dtype=bool)[bins])
    return halo.exchange("degree_profile", np.column_stack(profile).astype(np.float32))
