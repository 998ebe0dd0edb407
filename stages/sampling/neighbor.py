"""GraphSAGE's node-wise sampling: a fixed number of neighbours per node (Hamilton et al. 2017).

A node of degree d samples k = min(d, fanout) distinct neighbours, each with importance weight
d / k. A sum over them is then an unbiased estimate of the sum over all neighbours.
"""

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import pad

from ..ops import backend
from ..ops.cpu.draws import pps_sample_weights, uniform_subsets
from ..ops.cpu.rows import select_rows
from ..ops.csr import CSR
from ..settings.sampler import FanoutSettings
from .base import BaseSampler, Batch, SamplerInput
from .block import Block

# On a GPU, every row is padded to the fan-out, and sampling it takes O(fanout²) comparisons.
MAX_DEVICE_FANOUT = 64


class Settings(FanoutSettings):
    degree_exponent: float = Field(
        default=0.0,
        ge=0,
        le=1,
        description="γ: a node of degree d gets ⌈fanout · (d / mean degree)^γ⌉ neighbours.",
    )
    by_weight: bool = Field(
        default=False, description="Sample neighbours in proportion to their edge weights."
    )


class Sampler(BaseSampler):
    def __init__(self, settings: Settings, sampler_input: SamplerInput) -> None:
        super().__init__(settings, sampler_input)
        self._fanouts = [settings.fanout_at(distance) for distance in range(sampler_input.hops)]
        self._device_sampler = None
        may_use_gpu = sampler_input.accelerations.sampling and not settings.degree_exponent
        if may_use_gpu and DeviceSampler.supports(sampler_input, max(self._fanouts, default=0)):
            self._device_sampler = DeviceSampler(sampler_input)

    def batch(self, nodes: np.ndarray, key: np.uint64) -> Batch:
        if self._device_sampler:
            return Batch(self._device_sampler.blocks(nodes, self._fanouts, key), nodes)
        return super().batch(nodes, key)

    def hop(self, nodes: np.ndarray, distance: int, key: np.uint64) -> Block:
        graph = self.input.edges
        sizes = self.settings.fanout_at(distance)
        degrees = graph.indptr[1:].take(nodes) - graph.indptr.take(nodes)
        if self.settings.degree_exponent:
            ratios = np.maximum(degrees, 1) / (len(graph.indices) / graph.n_nodes or 1)
            sizes = np.ceil(sizes * ratios**self.settings.degree_exponent).astype(np.int64)
        if self.settings.by_weight and graph.weights is not None:
            indptr, edges = select_rows(graph.indptr, nodes)
            importance = pps_sample_weights(indptr, graph.weights[edges], nodes, sizes, key)
            return self.expander.thinned(nodes, indptr, edges, importance)
        indptr, edges = uniform_subsets(graph.indptr, nodes, sizes, key)
        counts = np.diff(indptr)
        importance = np.repeat((degrees / np.maximum(counts, 1)).astype(np.float32), counts)
        return self.expander.block(nodes, indptr, edges, importance)


class DeviceSampler:
    """Samples neighbours uniformly on a GPU, from an unweighted graph that stays in its memory."""

    def __init__(self, sampler_input: SamplerInput) -> None:
        self._adjacency = sampler_input.edges
        self._device = sampler_input.device
        self._accelerations = sampler_input.accelerations
        self._indptr = torch.from_numpy(self._adjacency.indptr).to(self._device)
        self._indices = torch.from_numpy(self._adjacency.indices).to(self._device)
        self._degrees = torch.from_numpy(self._adjacency.weighted_degrees).to(self._device)

    @staticmethod
    def supports(sampler_input: SamplerInput, fanout: int) -> bool:
        edges = sampler_input.edges
        fits_memory = 0 < edges.indices.nbytes < backend.spare_bytes(sampler_input.device)
        return fits_memory and edges.weights is None and fanout <= MAX_DEVICE_FANOUT

    def blocks(self, seed_nodes: np.ndarray, fanouts: list[int], key: np.uint64) -> list[Block]:
        """Sample one block per fan-out, outwards from the seed nodes. The input layer is first."""
        generator = torch.Generator(self._device).manual_seed(int(key))
        nodes = backend.upload(seed_nodes, self._device).int()
        blocks: list[Block] = []
        for fanout in fanouts:
            blocks.insert(0, self._block(nodes, fanout, generator))
            nodes = blocks[0].nodes
        return blocks

    def _block(self, targets: Tensor, fanout: int, generator: torch.Generator) -> Block:
        starts = self._indptr[targets]
        degrees = self._indptr[targets + 1] - starts
        is_drawn = torch.arange(fanout, device=self._device) < degrees[:, None]
        edges = (starts[:, None] + _floyd_subsets(degrees, fanout, generator))[is_drawn]
        neighbours = self._indices[edges]

        local_index = torch.full_like(self._indptr, -1, dtype=torch.int32)
        local_index[targets] = 0
        nodes = torch.cat([targets, neighbours[local_index[neighbours] < 0].unique()])
        local_index[nodes] = torch.arange(len(nodes), dtype=torch.int32, device=self._device)

        sizes = degrees.clamp(max=fanout)
        indptr = pad(sizes.cumsum(0), (1, 0))
        csr = CSR(indptr, local_index[neighbours], len(nodes), accelerations=self._accelerations)
        importance = (degrees / sizes).repeat_interleave(sizes, output_size=len(edges))
        degrees = self._degrees[nodes]
        return Block(csr, nodes, edges, degrees, importance=importance, adjacency=self._adjacency)


def _floyd_subsets(degrees: Tensor, size: int, generator: torch.Generator) -> Tensor:
    """Draw `size` distinct integers below each degree, by Floyd's algorithm: (n_dst, size).

    A row whose degree is less than `size` gets 0, 1, 2, …
    """
    noise = torch.rand(size, len(degrees), generator=generator, device=degrees.device)
    sample = degrees.new_empty(len(degrees), size)
    surplus = (degrees - size).clamp(min=0)
    for position in range(size):
        upper = surplus + position
        draws = (noise[position] * (upper + 1)).long().minimum(upper)
        is_repeated = (sample[:, :position] == draws[:, None]).any(1)
        sample[:, position] = upper.where(is_repeated, draws)
    return sample
