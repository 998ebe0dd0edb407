"""From what a reader found to a canonical graph with several types of node or of edge."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from graphmill.errors import GraphmillError
from graphmill.graph.build import build_adjacency
from graphmill.graph.featureless import with_stand_in
from graphmill.graph.limits import MAX_NODES
from graphmill.graph.record import Graph, Nodes


class Edges(NamedTuple):
    """`sources` and `destinations` count within their own types. The rest is as in `Adjacency`."""

    source: str
    destination: str
    sources: np.ndarray
    destinations: np.ndarray
    weights: np.ndarray | None = None
    directed: bool = False
    times: np.ndarray | None = None
    labels: np.ndarray | None = None
    classes: list[str] | None = None
    future: bool = False
    features: np.ndarray | None = None


def build_heterogeneous(
    node_types: dict[str, Nodes],
    relations: dict[str, Edges],
    stand_ins: Mapping[str, str] | None = None,
) -> Graph:
    """`stand_ins` has the choice for a type without features, where that is not `auto`."""
    bare, count = Graph(node_types, {}), sum(map(len, node_types.values()))
    if count > MAX_NODES:
        raise GraphmillError(f"The graph has {count:,} nodes; the limit is {MAX_NODES:,}.")
    built, cleaned = {}, Counter[str]()
    for name, e in relations.items():
        sources = e.sources + bare.span(e.source).start
        destinations = e.destinations + bare.span(e.destination).start
        relation, merged = build_adjacency(
            count, sources, destinations, e.weights, e.directed, e.times, e.labels, e.features
        )
        built[name] = replace(
            relation, source=e.source, destination=e.destination, classes=e.classes, future=e.future
        )
        cleaned.update(merged)
    graph = Graph(node_types, built, dict(cleaned))
    for name in node_types:
        graph = with_stand_in(graph, (stand_ins or {}).get(name, "auto"), name)
    return graph
