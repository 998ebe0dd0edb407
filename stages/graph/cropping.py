"""Extracting the k-hop subgraph of some nodes."""

import numpy as np

from .record import Adjacency
from .view import View


def cropped(view: View, nodes: np.ndarray, hops: int) -> tuple[View, np.ndarray]:
    """Return the subgraph that can reach the nodes within `hops`, and their numbers in it."""
    edges = view.edges
    destinations = edges.destinations()
    near = np.zeros(edges.node_count, bool)
    near[nodes] = True
    for _ in range(hops):
        near[edges.indices[near[destinations]]] = True
    kept = np.flatnonzero(near)
    numbers = np.cumsum(near, dtype=np.int32) - 1
    inner = edges.keep(near[edges.indices] & near[destinations])
    indptr = np.r_[inner.indptr[kept], len(inner.indices)]
    subgraph = Adjacency(
        indptr, numbers[inner.indices], inner.weights, inner.directed, inner.features
    )
    types = None if view.types is None else view.types[kept]
    return View(subgraph, view.features[kept], view.visible[kept], types), numbers[nodes]
