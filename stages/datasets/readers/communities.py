"""A generator of degree-corrected block models (Karrer and Newman 2011). Each block has a class."""

from pathlib import Path

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from ...graph.build import build_graph
from ...graph.record import Graph
from ...settings.strict import Strict

CHUNK_EDGES = 2**22  # This bounds the memory of the temporary arrays.


class Settings(Strict):
    nodes: int = Field(default=3000, ge=2, lt=2**31, description="The number of nodes.")
    degree: NonNegativeFloat = Field(
        default=12.0, description="The mean degree, before duplicates and self-loops are dropped."
    )
    exponent: float = Field(default=2.5, gt=2, description="The degrees' power-law exponent.")
    classes: int = Field(default=6, ge=2, description="The number of classes.")
    community_size: PositiveInt = Field(default=250, description="The mean size of a community.")
    mixing: float = Field(default=0.3, ge=0, le=1, description="The fraction of random edges.")
    features: PositiveInt = Field(default=32, description="Gaussian features per node.")
    signal: NonNegativeFloat = Field(
        default=1.2, description="The norm of a class's mean features, with noise of variance 1."
    )
    seed: NonNegativeInt = Field(default=0, description="The generator's random seed.")


def read(settings: Settings, files: list[Path]) -> Graph:
    random = np.random.default_rng(settings.seed)
    n_nodes = settings.nodes
    n_communities = max(settings.classes, n_nodes // settings.community_size)
    community = np.arange(n_nodes) * n_communities // n_nodes
    # Shuffling keeps a node's index from leaking its class, or giving a cache-friendly order.
    node_ids = random.permutation(n_nodes).astype(np.int32)
    sources, targets = _sample_edges(settings, community, node_ids, random)

    labels = np.empty(n_nodes, np.int32)
    labels[node_ids] = community % settings.classes
    means = random.standard_normal((settings.classes, settings.features), np.float32)
    means *= settings.signal / np.linalg.norm(means, axis=1, keepdims=True)
    features = random.standard_normal((n_nodes, settings.features), np.float32)
    features += means[labels]
    return build_graph(sources, targets, features, labels, range(settings.classes))


def _sample_edges(
    settings: Settings, community: np.ndarray, node_ids: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """Sample (2, m) edges, with both endpoints drawn in proportion to Pareto weights."""
    n_nodes = settings.nodes
    n_edges = round(n_nodes * settings.degree / 2)
    # The cap keeps one node from attracting most of the edges as duplicates.
    weights = np.minimum(1 + random.pareto(settings.exponent - 1, n_nodes), np.sqrt(n_nodes))
    cumulative = np.concatenate([[0], np.cumsum(weights)])
    borders = cumulative[np.searchsorted(community, np.arange(community[-1] + 2))]
    out_degrees = random.multinomial(n_edges, weights / weights.sum())
    edges = np.empty((2, n_edges), np.int32)
    edges[0] = np.repeat(np.arange(n_nodes, dtype=np.int32), out_degrees)
    for start in range(0, n_edges, CHUNK_EDGES):
        chunk = edges[:, start : start + CHUNK_EDGES]
        source_community = community[chunk[0]]
        is_random = random.random(chunk.shape[1]) < settings.mixing
        low = np.where(is_random, 0, borders[source_community])
        high = np.where(is_random, cumulative[-1], borders[source_community + 1])
        points = random.uniform(low, high)
        order = np.argsort(points)  # Sorted searches stay in the cache.
        chunk[1, order] = np.searchsorted(cumulative[1:-1], points[order], side="right")
        chunk[:] = node_ids[chunk]
    return edges
