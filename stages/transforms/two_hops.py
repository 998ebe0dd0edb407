"""H2GCN's normalised 1-hop and 2-hop adjacency matrices."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from ..graph.view import View
from ..io.limits import require_memory
from ..storage.artifact import Arrays

# The peak memory per pair of nodes while the adjacency is built.
BYTES_PER_PAIR = 48


def compute(view: View) -> Arrays:
    """Return a CSR whose (nnz, 2) edge features are D₁^-½ A₁ D₁^-½ and D₂^-½ A₂ D₂^-½.

    A₁ has the graph's weights, and A₂ has 1 wherever the shortest path has two edges.
    """
    edges = view.edges
    n_nodes = view.edges.n_nodes
    a1 = replace(edges, weights=None).to_scipy().astype(bool)
    n_pairs = int(np.minimum(a1 @ np.diff(edges.indptr), n_nodes).sum())
    work = f"Listing up to {n_pairs:,} pairs of nodes within two hops"
    require_memory(BYTES_PER_PAIR * n_pairs, work, "Leave out h2gcn.")
    a2 = ((a1 @ a1) > (a1 + sparse.eye_array(n_nodes, dtype=bool))).astype(np.float32)
    # Storing them as real and imaginary parts keeps them separate in the union of their edges.
    union = sparse.csr_array(_gcn_normalise(edges.to_scipy()) + 1j * _gcn_normalise(a2))
    union.sort_indices()
    return {
        "indptr": union.indptr.astype(np.int64),
        "indices": union.indices.astype(np.int32),
        "features": np.column_stack([union.data.real, union.data.imag]).astype(np.float32),
    }


def _gcn_normalise(a: sparse.csr_array) -> sparse.csr_array:
    degrees = a.sum(1)
    root = sparse.diags_array(np.power(degrees, -0.5, np.zeros_like(degrees), where=degrees > 0))
    return root @ a @ root
