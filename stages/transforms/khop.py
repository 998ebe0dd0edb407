"""A sample of each node's k-hop neighbourhood, drawn once."""

import numpy as np
from scipy import sparse

from ..graph.view import View
from ..ops.cpu.draws import uniform_subsets
from ..ops.cpu.random import key_of
from ..storage.artifact import Arrays


def compute(view: View, fanout: list[int]) -> Arrays:
    """A CSR whose row v lists the nodes other than v that sampling `fanout` from v reaches."""
    edges = view.edges
    everyone = np.arange(view.edges.node_count)
    identity = reached = frontier = sparse.eye_array(edges.node_count, dtype=bool, format="csr")
    for hop, size in enumerate(fanout):
        indptr, drawn = uniform_subsets(edges.indptr, everyone, size, key_of(hop))
        step = sparse.csr_array(
            (np.ones(len(drawn), bool), edges.indices[drawn], indptr), identity.shape
        )
        frontier = frontier @ step
        reached = reached + frontier
    others = reached != identity
    return {"indptr": others.indptr.astype(np.int64), "indices": others.indices.astype(np.int32)}
