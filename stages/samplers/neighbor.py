"""Node-wise sampling: a fixed number of neighbours for each node (Hamilton et al. 2017).

A node of degree d keeps k = min(d, fanout) distinct neighbours, each with the correction d / k.
Any sum over them is then an unbiased estimate of the sum over all.
"""

from typing import Annotated, Literal

import numpy as np
from numba import prange
from pydantic import Field, PositiveInt

from graphmill.kernels.block import Block
from graphmill.kernels.jit import inlined, parallel_kernel
from graphmill.kernels.random import below, key_of, mix
from graphmill.samplers.base import BaseSampler, Batch
from graphmill.study.settings import SamplerSettings


class Settings(SamplerSettings):
    fanout: Annotated[list[PositiveInt | Literal["all"]], Field(min_length=1)] = Field(
        default=[15, 10],
        description="Neighbours per node at each hop, starting from the targets. The last entry "
        "serves all further hops, and `all` keeps every neighbour.",
    )
    batch_size: PositiveInt = Field(default=1024, description="Targets per step, at most.")


class Sampler(BaseSampler):
    def batch(self, nodes: np.ndarray, key: np.uint64) -> Batch:
        def hop(destinations: np.ndarray, distance: int) -> Block:
            fanout = self.settings.fanout[min(distance, len(self.settings.fanout) - 1)]
            if fanout == "all":
                return self.expander.whole(destinations)
            offsets = self.expander.relation.indptr
            degrees = offsets[destinations + 1] - offsets[destinations]
            kept = np.minimum(degrees, fanout)
            indptr = np.r_[0, np.cumsum(kept)]
            edges = _choose(offsets, destinations, indptr, key_of(key, distance))
            corrections = np.repeat((degrees / np.maximum(kept, 1)).astype(np.float32), kept)
            return self.expander.block(destinations, indptr, edges, corrections)

        return self.hop_by_hop(nodes, hop)


@inlined
def _subset(first: int, degree: int, key: np.uint64, chosen: np.ndarray) -> None:
    """Fill `chosen` with distinct numbers from first to first + degree, all subsets alike."""
    size = len(chosen)
    if size * size < 8 * degree and size < degree:
        # Floyd's algorithm takes size² steps, however large the degree.
        for place in range(size):
            newest = first + degree - size + place
            drawn = first + below(key, place, newest - first + 1)
            repeated = False
            for earlier in range(place):
                repeated |= chosen[earlier] == drawn
            chosen[place] = newest if repeated else drawn
    else:
        place = 0
        for candidate in range(degree):
            if below(key, candidate, degree - candidate) < size - place:
                chosen[place] = first + candidate
                place += 1


@parallel_kernel
def _choose(
    offsets: np.ndarray, nodes: np.ndarray, indptr: np.ndarray, key: np.uint64
) -> np.ndarray:
    edges = np.empty(indptr[-1], np.int64)
    for row in prange(len(nodes)):
        first, last = offsets[nodes[row]], offsets[nodes[row] + 1]
        _subset(first, last - first, mix(key, nodes[row]), edges[indptr[row] : indptr[row + 1]])
    return edges
