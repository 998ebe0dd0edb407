"""A generator of degree-corrected block models (Karrer and Newman 2011), of any size."""

from pathlib import Path

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from ...graph.build import build_graph
from ...graph.record import Graph
from ...settings.strict import Strict

EDGES_AT_ONCE = 2**22  # bounds the memory of the temporary arrays


class Settings(Strict):
    nodes: int = Field(default=3000, ge=2, lt=2**31, description="The number of nodes.")
    degree: NonNegativeFloat = Field(
        default=12.0, description="The mean degree, before repeats and self loops are dropped."
    )
    exponent: float = Field(default=2.5, gt=2, description="Of the degrees' power law.")
    classes: int = Field(default=6, ge=2, description="A community's nodes share one class.")
    community_size: PositiveInt = Field(default=250, description="Nodes in a community, roughly.")
    mixing: float = Field(
        default=0.3, ge=0, le=1, description="The share of edges that ignore the communities."
    )
    features: PositiveInt = Field(default=32, description="Normal features per node.")
    signal: NonNegativeFloat = Field(
        default=1.2, description="The length of a class's mean, in standard deviations of noise."
    )
    seed: NonNegativeInt = Field(default=0, description="Seeds the whole graph.")


def read(settings: Settings, files: list[Path]) -> Graph:
    random = np.random.default_rng(settings.seed)
    count = settings.nodes
    communities = max(settings.classes, count // settings.community_size)
    community = np.arange(count) * communities // count
    # Shuffled, so that a node's number gives away neither its class nor a cache-friendly order.
    number = random.permutation(count).astype(np.int32)
    sources, destinations = _edges(settings, community, number, random)

    labels = np.empty(count, np.int32)
    labels[number] = community % settings.classes
    means = random.standard_normal((settings.classes, settings.features), np.float32)
    means *= settings.signal / np.linalg.norm(means, axis=1, keepdims=True)
    features = random.standard_normal((count, settings.features), np.float32)
    features += means[labels]
    return build_graph(sources, destinations, features, labels, range(settings.classes))


def _edges(
    settings: Settings, community: np.ndarray, number: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """(2, m): both ends of an edge are drawn in proportion to Pareto weights."""
    count = settings.nodes
    total = round(settings.nodes * settings.degree / 2)
    # The cap keeps one node from drawing most of the edges as repeats.
    weights = np.minimum(1 + random.pareto(settings.exponent - 1, count), np.sqrt(count))
    ends = np.concatenate([[0], np.cumsum(weights)])
    borders = ends[np.searchsorted(community, np.arange(community[-1] + 2))]
    sent = random.multinomial(total, weights / weights.sum())
    edges = np.empty((2, total), np.int32)
    edges[0] = np.repeat(np.arange(count, dtype=np.int32), sent)
    for start in range(0, total, EDGES_AT_ONCE):
        chunk = edges[:, start : start + EDGES_AT_ONCE]
        home = community[chunk[0]]
        anywhere = random.random(chunk.shape[1]) < settings.mixing
        low = np.where(anywhere, 0, borders[home])
        high = np.where(anywhere, ends[-1], borders[home + 1])
        points = random.uniform(low, high)
        order = np.argsort(points)  # in which the searches stay in cache
        chunk[1, order] = np.searchsorted(ends[1:-1], points[order], side="right")
        chunk[:] = number[chunk]
    return edges
