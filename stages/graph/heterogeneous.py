"""Building a graph with several node types or relations."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from ..errors import GraphmillError
from ..io.limits import MAX_NODES
from .build import Edges, build_relation
from .featureless import with_stand_in
from .record import Graph, Nodes


def build_heterogeneous(
    node_types: dict[str, Nodes],
    relations: dict[str, Edges],
    stand_ins: Mapping[str, str] | None = None,
) -> Graph:
    """Build a graph of several types, from events whose nodes are numbered within their types.

    `stand_ins` chooses the fallback features of a featureless type. The default is `auto`.
    """
    count = sum(map(len, node_types.values()))
    if count > MAX_NODES:
        raise GraphmillError(f"The graph has {count:,} nodes; the limit is {MAX_NODES:,}.")
    span = Graph(node_types, {}).span
    built = {}
    cleaned = Counter[str]()
    for name, edges in relations.items():
        events = replace(
            edges.events,
            sources=edges.events.sources + span(edges.source).start,
            destinations=edges.events.destinations + span(edges.destination).start,
        )
        built[name], counts = build_relation(count, edges._replace(events=events))
        cleaned.update(counts)
    graph = Graph(node_types, built, dict(cleaned))
    for name in node_types:
        graph = with_stand_in(graph, (stand_ins or {}).get(name, "auto"), name)
    return graph
