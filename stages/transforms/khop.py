"""A fixed sample of each node's k-hop neighbourhood, for the sampler `shadow`."""

import numpy as np
from scipy import sparse

from ..graph.view import View
from ..ops.cpu.draws import uniform_subsets
from ..ops.cpu.random import key_of
from ..storage.artifact import Arrays


def compute(view: View, fanout: list[int]) -> Arrays:
    """Return a CSR whose row v lists the other nodes that neighbour sampling from v reaches."""
    edges = view.edges
    all_nodes = np.arange(view.edges.n_nodes)
    identity = reached = frontier = sparse.eye_array(edges.n_nodes, dtype=bool, format="csr")
    for hop, size in enumerate(fanout):
        indptr, edge_ids = uniform_subsets(edges.indptr, all_nodes, size, key_of(hop))
        csr = (np.ones(len(edge_ids), bool), edges.indices[edge_ids], indptr)
        frontier = frontier @ sparse.csr_array(csr, identity.shape)
        reached = reached + frontier
    others = reached != identity
    return {"indptr": others.indptr.astype(np.int64), "indices": others.indices.astype(np.int32)}
