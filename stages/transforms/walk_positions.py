"""Random-walk positional encodings: a walk's return probabilities (Dwivedi et al. 2022)."""

import numpy as np
import torch
from scipy.sparse.csgraph import connected_components

from ..graph.view import View
from ..sampling.block import Operator
from ..sampling.expansion import full_graph_block
from ..storage.artifact import Arrays

MAX_PROBES = 4096
CHUNK_PROBES = 64


def compute(view: View, width: int) -> Arrays:
    """Return `positions` (n, width): the diagonals of (D⁻¹ A)^k for k = 1 … width.

    Each node's walk is propagated in one column (probe) of a dense matrix. Nodes in different
    components share a probe exactly. In a component of more than MAX_PROBES nodes they share with
    random signs, which gives an unbiased estimate of the diagonal (Bekas et al. 2007).
    """
    n_nodes = view.edges.n_nodes
    rng = np.random.default_rng(0)
    _, components = connected_components(view.edges.to_scipy(), directed=False)
    order = np.lexsort([rng.random(n_nodes), components])
    columns = np.empty(n_nodes, np.int64)
    columns[order] = np.arange(n_nodes) - components[order].searchsorted(components[order])
    columns %= MAX_PROBES
    signs = rng.choice(np.array([-1, 1], np.float32), n_nodes)
    transition = full_graph_block(view.edges).matrix(Operator("mean"))
    positions = np.empty((n_nodes, width), np.float32)
    for first in range(0, columns.max() + 1, CHUNK_PROBES):
        nodes = np.flatnonzero((first <= columns) & (columns < first + CHUNK_PROBES))
        starts = (nodes, columns[nodes] - first)
        walks = torch.zeros(n_nodes, CHUNK_PROBES, dtype=torch.float32)
        walks.numpy()[starts] = signs[nodes]
        for k in range(width):
            walks = transition @ walks
            positions[nodes, k] = walks.numpy()[starts] * signs[nodes]
    return {"positions": positions}
