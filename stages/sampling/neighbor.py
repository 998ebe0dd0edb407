"""Node-wise sampling: a fixed number of neighbours for each node (Hamilton et al. 2017).

A node of degree d keeps k = min(d, fanout) distinct neighbours, each with the correction d / k.
Any sum over them is then an unbiased estimate of the sum over all.
"""

import numpy as np
from pydantic import Field

from ..ops.cpu.draws import proportional_subsets, uniform_subsets
from ..ops.cpu.rows import select_rows
from ..settings.sampler import FanoutSettings
from .base import BaseSampler, Batch, SamplerInput
from .block import Block
from .on_device import DeviceSampler


class Settings(FanoutSettings):
    degree_exponent: float = Field(
        default=0.0,
        ge=0,
        le=1,
        description="γ: a node of degree d gets ⌈fanout · (d / mean degree)^γ⌉ neighbours.",
    )
    by_weight: bool = Field(
        default=False, description="Keep a neighbour in proportion to its edge's weight."
    )


class Sampler(BaseSampler):
    def __init__(self, settings: Settings, sampler_input: SamplerInput) -> None:
        super().__init__(settings, sampler_input)
        self._fanouts = [settings.fanout_at(distance) for distance in range(sampler_input.hops)]
        self._on_device = None
        if sampler_input.accelerations.sampling and not settings.degree_exponent:
            self._on_device = DeviceSampler.if_possible(
                sampler_input, max(self._fanouts, default=0)
            )

    def batch(self, nodes: np.ndarray, key: np.uint64) -> Batch:
        if self._on_device:
            return Batch(self._on_device.blocks(nodes, self._fanouts, key), nodes)
        return super().batch(nodes, key)

    def hop(self, nodes: np.ndarray, distance: int, key: np.uint64) -> Block:
        graph = self.input.edges
        sizes = self.settings.fanout_at(distance)
        degrees = graph.indptr[1:].take(nodes) - graph.indptr.take(nodes)
        if self.settings.degree_exponent:
            relative = np.maximum(degrees, 1) / (len(graph.indices) / graph.node_count or 1)
            sizes = np.ceil(sizes * relative**self.settings.degree_exponent).astype(np.int64)
        if self.settings.by_weight and graph.weights is not None:
            indptr, edges = select_rows(graph.indptr, nodes)
            corrections = proportional_subsets(indptr, graph.weights[edges], nodes, sizes, key)
            return self.expander.thinned(nodes, indptr, edges, corrections)
        indptr, edges = uniform_subsets(graph.indptr, nodes, sizes, key)
        kept = np.diff(indptr)
        corrections = np.repeat((degrees / np.maximum(kept, 1)).astype(np.float32), kept)
        return self.expander.block(nodes, indptr, edges, corrections)
