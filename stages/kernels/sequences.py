"""A block's neighbourhoods as sequences, for aggregators that read them in order."""

from collections.abc import Iterable
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from graphmill.kernels.block import Block


class Sequences(NamedTuple):
    """Step t reads the next `sizes[t]` of `sources`, one for each sequence that is still running.

    Sequences are ranked longest first, so the running ones are always the first.
    `ranks` (d,) gives each destination's.
    """

    sources: np.ndarray
    ranks: np.ndarray
    sizes: list[int]

    def steps(self, x: Tensor) -> Iterable[Tensor]:
        """The rows of x (s, width) that each step reads."""
        sources = torch.from_numpy(self.sources).to(x.device)
        if x.requires_grad:  # one gather, or the gradient of each step would be as large as x
            return x.index_select(0, sources).split(self.sizes)
        return (x.index_select(0, step) for step in sources.split(self.sizes))


_packed: WeakKeyDictionary[Block, Sequences] = WeakKeyDictionary()


def pack_neighbours(block: Block) -> Sequences:
    """Neighbours come in one fixed, scrambled order of the graph's nodes, whatever the sampler."""
    if block not in _packed:
        indptr, indices = block.pattern.indptr, block.pattern.indices
        lengths = np.diff(indptr)
        rows = np.repeat(np.arange(block.destinations), lengths)
        scrambled = block.nodes.astype(np.uint32) * np.uint32(
            0x9E3779B1
        )  # Knuth's hash, one to one
        in_order = indices[np.argsort((rows << 32) | scrambled[indices])]
        steps = np.arange(len(indices)) - indptr[rows]
        sizes = np.bincount(steps)
        ranks = np.argsort(np.argsort(-lengths, kind="stable"))
        sources = np.empty(len(indices), np.int64)
        sources[(np.cumsum(sizes) - sizes)[steps] + ranks[rows]] = in_order
        _packed[block] = Sequences(sources, ranks, sizes.tolist() or [0])
    return _packed[block]
