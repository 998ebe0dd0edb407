"""The loss of the graph auto-encoders' authors, over all pairs of nodes (Kipf and Welling 2016).

With s = Z Zᵀ for n nodes, and L the m entries of A and the n self loops,

    loss = (Σ_L softplus(−s) / m + Σ_not L softplus(s) / (n² − m)) / 2
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import softplus

from ..ops.sparse import Rows
from ..sampling.block import Block
from ..settings.model import AutoencoderSettings
from .network import Layer, Network, Shape, TaskLoss

# With more nodes, the pairs among so many random ones stand in for all.
MOST_NODES = 4096
ROWS_AT_ONCE = 128


class Autoencoder(Network):
    def __init__(
        self, layers: Sequence[Layer], settings: AutoencoderSettings, shape: Shape
    ) -> None:
        super().__init__(layers)
        pairing = shape.pairing
        are_plain = pairing is not None and pairing.symmetric and shape.types is None
        self._reads_all_pairs = settings.loss == "all_pairs" and are_plain

    def loss(self, blocks: Sequence[Block], x: Rows, task_loss: TaskLoss) -> Tensor:
        return self.reconstruction_loss(blocks[-1], self(blocks, x), task_loss)

    def reconstruction_loss(self, block: Block, z: Tensor, task_loss: TaskLoss) -> Tensor:
        # Only a full batch, whose block is reused, has all edges among its nodes.
        if self._reads_all_pairs and block.reused and self.decoder is None:
            return all_pairs_loss(block, z)
        return task_loss(z)


def all_pairs_loss(block: Block, z: Tensor) -> Tensor:
    """Over the block's destinations, whose embeddings are z (d, width)."""
    n = len(z)
    rows, columns = block.csr.coordinates
    inside = columns < n
    of_edges = (z.index_select(0, rows[inside]) * z.index_select(0, columns[inside])).sum(1)
    m = max(1, len(of_edges))
    s = torch.cat([of_edges, z.square().sum(1)])
    sample = z if n <= MOST_NODES else z[torch.randperm(n)[:MOST_NODES].to(z.device)]
    of_all = _SoftplusSum.apply(sample) * (n / len(sample)) ** 2
    return (softplus(-s).sum() / m + (of_all - softplus(s).sum()) / (n * n - m)) / 2


class _SoftplusSum(torch.autograd.Function):
    """Σ softplus(Z Zᵀ), whose gradient is 2 σ(Z Zᵀ) Z. It stores no pair."""

    @staticmethod
    def forward(ctx: Any, z: Tensor) -> Tensor:
        total = z.new_zeros(())
        ctx.gradient = torch.zeros_like(z)
        for start in range(0, len(z), ROWS_AT_ONCE):
            stop = start + ROWS_AT_ONCE
            rows = z[start:stop]
            s = rows @ z[start:].T
            losses = softplus(s)
            # A pair beyond the block on the diagonal stands for its mirror image too.
            total += 2 * losses.sum() - losses[:, : len(rows)].sum()
            chances = s.sigmoid_()
            ctx.gradient[start:stop].addmm_(chances, z[start:], alpha=2)
            ctx.gradient[stop:].addmm_(chances[:, len(rows) :].T, rows, alpha=2)
        return total

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return gradient * ctx.gradient
