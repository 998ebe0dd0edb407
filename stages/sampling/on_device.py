"""Uniform neighbour sampling on a GPU, by torch's operators, from a graph that stays there."""

from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from ..ops import backend
from ..ops.csr import CSR
from .base import SamplerInput
from .block import Block

# Every row takes room for the whole fan-out, and drawing it takes its square in comparisons.
MOST_FANOUT = 64


class DeviceSampler:
    """Holds an unweighted graph on the device, and makes its blocks there."""

    def __init__(self, sampler_input: SamplerInput) -> None:
        self._adjacency = sampler_input.edges
        self._device = sampler_input.device
        self._accelerations = sampler_input.accelerations
        self._indptr = torch.from_numpy(self._adjacency.indptr).to(self._device)
        self._indices = torch.from_numpy(self._adjacency.indices).to(self._device)
        self._degrees = torch.from_numpy(self._adjacency.weighted_degrees).to(self._device)

    @classmethod
    def if_possible(cls, sampler_input: SamplerInput, fanout: int) -> Self | None:
        """None if the graph has weights or does not fit on a GPU, or the fan-out is too large."""
        edges = sampler_input.edges
        fits = 0 < edges.indices.nbytes < backend.spare_bytes(sampler_input.device)
        possible = fits and edges.weights is None and fanout <= MOST_FANOUT
        return cls(sampler_input) if possible else None

    def blocks(self, seed_nodes: np.ndarray, fanouts: list[int], key: np.uint64) -> list[Block]:
        """One block per fan-out, drawn outwards from the seed nodes. The input layer's is first."""
        generator = torch.Generator(self._device).manual_seed(int(key))
        nodes = backend.upload(seed_nodes, self._device).int()
        blocks: list[Block] = []
        for fanout in fanouts:
            blocks.insert(0, self._block(nodes, fanout, generator))
            nodes = blocks[0].nodes
        return blocks

    def _block(self, destinations: Tensor, fanout: int, generator: torch.Generator) -> Block:
        starts = self._indptr[destinations]
        degrees = self._indptr[destinations + 1] - starts
        drawn = torch.arange(fanout, device=self._device) < degrees[:, None]
        edges = (starts[:, None] + _subsets(degrees, fanout, generator))[drawn]
        neighbours = self._indices[edges]

        row_of_node = torch.full_like(self._indptr, -1, dtype=torch.int32)
        row_of_node[destinations] = 0
        nodes = torch.cat([destinations, neighbours[row_of_node[neighbours] < 0].unique()])
        row_of_node[nodes] = torch.arange(len(nodes), dtype=torch.int32, device=self._device)

        sizes = degrees.clamp(max=fanout)
        indptr = pad(sizes.cumsum(0), (1, 0))
        csr = CSR(indptr, row_of_node[neighbours], len(nodes), accelerations=self._accelerations)
        corrections = (degrees / sizes).repeat_interleave(sizes, output_size=len(edges))
        return Block(
            csr,
            nodes,
            edges,
            self._degrees[nodes],
            corrections=corrections,
            adjacency=self._adjacency,
        )


def _subsets(degrees: Tensor, size: int, generator: torch.Generator) -> Tensor:
    """(d, size): distinct places below each degree, by Floyd's algorithm.

    A row whose degree is under `size` gets 0, 1, 2, …
    """
    chances = torch.rand(size, len(degrees), generator=generator, device=degrees.device)
    chosen = degrees.new_empty(len(degrees), size)
    surplus = (degrees - size).clamp(min=0)
    for place in range(size):
        newest = surplus + place
        drawn = (chances[place] * (newest + 1)).long().minimum(newest)
        repeated = (chosen[:, :place] == drawn[:, None]).any(1)
        chosen[:, place] = newest.where(repeated, drawn)
    return chosen
