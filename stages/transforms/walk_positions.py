"""The chances that a random walk is back at its start, as features (Dwivedi et al. 2022)."""

import numpy as np
import torch
from scipy.sparse.csgraph import connected_components

from ..graph.view import View
from ..sampling.block import Operator
from ..sampling.expansion import whole_block
from ..storage.artifact import Arrays

MOST_PROBES = 4096
PROBES_AT_ONCE = 64


def compute(view: View, width: int) -> Arrays:
    """(n, width): the diagonals of (D⁻¹ A)^k for k = 1 … width.

    Each node's walk is followed in one column of a dense matrix. Nodes of different components
    share a column without meeting. In a component of more than MOST_PROBES nodes, they share with
    random signs, which gives an unbiased estimate (Bekas et al. 2007).
    """
    count = view.edges.node_count
    random = np.random.default_rng(0)
    _, components = connected_components(view.edges.to_scipy(), directed=False)
    order = np.lexsort([random.random(count), components])
    columns = np.empty(count, np.int64)
    columns[order] = np.arange(count) - components[order].searchsorted(components[order])
    columns %= MOST_PROBES
    signs = random.choice(np.array([-1, 1], np.float32), count)
    step = whole_block(view.edges).matrix(Operator("mean"))
    positions = np.empty((count, width), np.float32)
    for first in range(0, columns.max() + 1, PROBES_AT_ONCE):
        nodes = np.flatnonzero((first <= columns) & (columns < first + PROBES_AT_ONCE))
        starts = (nodes, columns[nodes] - first)
        walks = torch.zeros(count, PROBES_AT_ONCE)
        walks.numpy()[starts] = signs[nodes]
        for k in range(width):
            walks = step @ walks
            positions[nodes, k] = walks.numpy()[starts] * signs[nodes]
    return {"positions": positions}
