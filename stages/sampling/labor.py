"""LABOR-0: node-wise fan-outs, with draws shared across a layer (Balın and Çatalyürek 2023).

Each source u gets one uniform number r_u, and v keeps u if r_u < fanout / d_v. So v keeps as many
neighbours on average as node-wise sampling does, but nodes agree on which, so layers are smaller.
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
        corrections = _corrections(indptr, edges, graph.indices, fanout, key)
        return self.expander.thinned(nodes, indptr, edges, corrections)


@kernel
def _corrections(
    indptr: np.ndarray, edges: np.ndarray, sources: np.ndarray, fanout: int, key: np.uint64
) -> np.ndarray:
    corrections = np.empty(len(edges), np.float32)
    for row in range(len(indptr) - 1):
        chance = min(1.0, fanout / (indptr[row + 1] - indptr[row]))
        for entry in range(indptr[row], indptr[row + 1]):
            corrections[entry] = 1 / chance if uniform(key, sources[edges[entry]]) < chance else 0
    return corrections
