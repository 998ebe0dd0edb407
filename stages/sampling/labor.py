"""LABOR-0: neighbour sampling with random numbers shared in a layer (Balın and Çatalyürek 2023).

Each source u gets one uniform number r_u, and v keeps u if r_u < fanout / d_v. So v has the same
expected fan-out as in node-wise sampling, but nodes pick the same sources, and layers are smaller.
"""

import numpy as np

from ..ops.cpu.jit import kernel
from ..ops.cpu.random import uniform
from ..ops.cpu.rows import select_rows
from ..settings.sampler import AggregatingSettings, FanoutSettings
from .base import BaseSampler
from .block import Block


class Settings(FanoutSettings, AggregatingSettings):
    pass


class Sampler(BaseSampler):
    def hop(self, nodes: np.ndarray, distance: int, key: np.uint64) -> Block:
        graph = self.input.edges
        fanout = self.settings.fanout_at(distance)
        indptr, edges = select_rows(graph.indptr, nodes)
        importance = _importance_weights(indptr, edges, graph.indices, fanout, key)
        return self.expander.thinned(nodes, indptr, edges, importance)


@kernel
def _importance_weights(
    indptr: np.ndarray, edges: np.ndarray, sources: np.ndarray, fanout: int, key: np.uint64
) -> np.ndarray:
    """Return each edge's importance weight: 1 / p if it is kept with probability p, else 0."""
    importance = np.empty(len(edges), np.float32)
    for row in range(len(indptr) - 1):
        p = min(1.0, fanout / (indptr[row + 1] - indptr[row]))
        for nonzero in range(indptr[row], indptr[row + 1]):
            importance[nonzero] = 1 / p if uniform(key, sources[edges[nonzero]]) < p else 0
    return importance
