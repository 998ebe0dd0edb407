"""Building collections of graphs, each stored as one disjoint union."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from ..errors import GraphmillError
from .build import build_graph, build_nodes
from .record import Adjacency, Collection, Graph, Nodes


def make_collection(graph: Graph, graphs: Nodes, graph_index: np.ndarray) -> Graph:
    """Mark a graph as a collection. `graph_index` (n,) has each node's index among the `graphs`."""
    if len(empty := np.flatnonzero(np.bincount(graph_index, minlength=len(graphs)) == 0)):
        raise GraphmillError(
            f"{len(empty):,} of the graphs have no node, such as {graphs.ids[empty[0]].as_py()!r}. "
            "Give them nodes, or remove them."
        )
    require_no_crossing_edge(graph.edges, graph_index, graph.nodes.ids)
    return replace(graph, collection=Collection(graphs, graph_index.astype(np.int32)))


def require_no_crossing_edge(edges: Adjacency, graph_index: np.ndarray, ids: pa.Array) -> None:
    ends = edges.pairs()
    if len(crossing := ends[graph_index[ends[:, 0]] != graph_index[ends[:, 1]]]):
        first, second = ids.take(crossing[0]).to_pylist()
        raise GraphmillError(
            f"An edge joins the nodes {first!r} and {second!r}, which are in different graphs. "
            "Remove it, or correct their graphs."
        )


def disjoint_union(
    pairs: Sequence[np.ndarray], features: Sequence[np.ndarray], labels: np.ndarray | None = None
) -> Graph:
    """Build a collection from each graph's (m, 2) edges and (n, f) features, and any classes."""
    sizes = list(map(len, features))
    starts = np.cumsum([0, *sizes[:-1]])
    ends = np.concatenate([start + edges for start, edges in zip(starts, pairs, strict=True)])
    graph = build_graph(
        ends[:, 0], ends[:, 1], np.concatenate(features), np.full(sum(sizes), -1), ()
    )
    classes, numbers = ((), None) if labels is None else np.unique(labels, return_inverse=True)
    graphs = build_nodes(np.empty((len(sizes), 0)), numbers, list(classes))
    return make_collection(graph, graphs, np.repeat(np.arange(len(sizes)), sizes))
