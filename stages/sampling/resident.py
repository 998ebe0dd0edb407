"""Uniform neighbour sampling on a GPU, by torch's operators, from a graph that stays there."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from graphmill.graph.record import Adjacency
from graphmill.ops import backend
from graphmill.ops.csr import CSR
from graphmill.sampling.block import EXPONENTS, Block, Operator

# Every row takes room for the whole fan-out, and drawing it takes its square in comparisons.
MOST_FANOUT = 64


class ResidentGraph:
    def __init__(self, adjacency: Adjacency, device: torch.device) -> None:
        self.adjacency = adjacency
        self.indptr, self.indices, self.degrees = (
            torch.from_numpy(array).to(device)
            for array in (adjacency.indptr, adjacency.indices, adjacency.degrees)
        )

    @staticmethod
    def suits(adjacency: Adjacency, fanout: int, device: torch.device) -> bool:
        fits = 0 < adjacency.indices.nbytes < backend.room(device)
        return fits and adjacency.weights is None and fanout <= MOST_FANOUT

    def blocks(self, targets: np.ndarray, fanouts: list[int], key: np.uint64) -> list[Any]:
        """Outwards from the targets, and returned with the input layer's first."""
        device = self.indptr.device
        random, blocks = torch.Generator(device).manual_seed(int(key)), list[ResidentBlock]()
        nodes = backend.uploaded(targets, device).long()
        for fanout in fanouts:
            blocks.insert(0, self._block(nodes, fanout, random))
            nodes = blocks[0].sources
        return blocks

    def _block(self, nodes: Tensor, fanout: int, random: torch.Generator) -> "ResidentBlock":
        first = self.indptr[nodes]
        degrees = self.indptr[nodes + 1] - first
        drawn = torch.arange(fanout, device=nodes.device) < degrees[:, None]
        edges = (first[:, None] + _floyd(degrees, fanout, random)).where(drawn, 0)
        # A spare place repeats the row's first source, or its destination, and so adds no node.
        heard = self.indices[edges].long()
        heard = heard.where(drawn, heard[:, :1].where(drawn[:, :1], nodes[:, None]))
        places = torch.full_like(self.indptr, -1)
        places[nodes] = torch.arange(len(nodes), device=nodes.device)
        sources = torch.cat([nodes, heard[places[heard] < 0].unique()])
        places[sources] = torch.arange(len(sources), device=nodes.device)
        corrections = drawn * (degrees / fanout).clamp(min=1)[:, None]
        return ResidentBlock(self, sources, edges, places[heard], corrections)


def _floyd(degrees: Tensor, size: int, random: torch.Generator) -> Tensor:
    """(d, size): distinct places below each degree, all subsets alike; or 0, 1, … if it is less."""
    chances = torch.rand(size, len(degrees), generator=random, device=degrees.device)
    chosen, spare = degrees.new_empty(len(degrees), size), (degrees - size).clamp(min=0)
    for place in range(size):
        newest = spare + place
        drawn = (chances[place] * (newest + 1)).long().minimum(newest)
        chosen[:, place] = newest.where((chosen[:, :place] == drawn[:, None]).any(1), drawn)
    return chosen


@dataclass(frozen=True, eq=False)
class ResidentBlock:
    """A `Block` with k places in each row. It sums and takes maxima on the device.

    For all else it is copied to the host.

    sources: (s,) nodes
    entries, columns, factors: (d, k) edges, places among the sources, and corrections or 0
    """

    graph: ResidentGraph
    sources: Tensor
    entries: Tensor
    columns: Tensor
    factors: Tensor

    @property
    def destinations(self) -> int:
        return len(self.columns)

    @property
    def size(self) -> int:
        return self.columns.numel()

    @cached_property
    def nodes(self) -> np.ndarray:
        return self.sources.int().cpu().numpy()

    def aggregate(self, operator: Operator, x: Tensor) -> Tensor:
        if operator.feature is not None or x.device != self.sources.device:
            return self._on_host.aggregate(operator, x)
        degrees, rows = self.graph.degrees[self.sources] + operator.loops, self.destinations
        inverse = degrees.reciprocal().where(degrees > 0, 0)
        left, right = (inverse**exponent for exponent in EXPONENTS[operator.normalisation])
        values = left[:rows, None] * self.factors * right[self.columns]
        y = embedding_bag(self.columns, x, mode="sum", per_sample_weights=values)
        return y + (left * right)[:rows, None] * x[:rows] if operator.loops else y

    def maximum(self, x: Tensor) -> Tensor:
        return embedding_bag(self.columns, x, mode="max").where(self.factors[:, :1] > 0, 0)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._on_host, name)

    @cached_property
    def _on_host(self) -> Block:
        drawn = self.factors > 0
        columns, edges, corrections = (
            table[drawn].cpu().numpy() for table in (self.columns, self.entries, self.factors)
        )
        indptr = np.r_[0, drawn.sum(1).cumsum(0).cpu().numpy()]
        csr, adjacency = (
            CSR(indptr, columns.astype(np.int32), len(self.nodes)),
            self.graph.adjacency,
        )
        degrees = adjacency.degrees[self.nodes]
        return Block(csr, self.nodes, edges, degrees, None, corrections, adjacency=adjacency)
