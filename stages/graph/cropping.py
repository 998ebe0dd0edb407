"""Extracting the k-hop subgraph of some nodes."""

from dataclasses import replace

import numpy as np

from .view import View


def cropped(view: View, nodes: np.ndarray, hops: int) -> tuple[View, np.ndarray]:
    """Return the subgraph that can reach the nodes within `hops`, and their indices in it."""
    edges = view.edges
    destinations = edges.destinations()
    mask = np.zeros(edges.node_count, bool)
    mask[nodes] = True
    for _ in range(hops):
        mask[edges.indices[mask[destinations]]] = True
    subset = np.flatnonzero(mask)
    local_ids = np.cumsum(mask, dtype=np.int32) - 1
    induced = edges.keep(mask[edges.indices] & mask[destinations])
    indptr = np.r_[induced.indptr[subset], len(induced.indices)]
    subgraph = replace(induced, indptr=indptr, indices=local_ids[induced.indices])
    types = None if view.types is None else view.types[subset]
    return View(subgraph, view.features[subset], view.visible[subset], types), local_ids[nodes]
