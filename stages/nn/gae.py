"""GAE: a graph auto-encoder, with a GCN encoder and a dot-product decoder (Kipf and Welling 2016).

The authors' loss covers all pairs of the n nodes. With s = Z Zᵀ, and E⁺ the m directed edges of A
together with the n self loops,

    loss = (Σ_E⁺ softplus(−s) / m + Σ_not E⁺ softplus(s) / (n² − m)) / 2
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

import torch
from pydantic import Field, PositiveInt
from torch import Tensor
from torch.nn.functional import softplus

from ..ops.sparse import Rows
from ..sampling.block import Block
from ..settings.model import ModelSettings
from .gcn import GCNConv
from .network import Layer, Network, Shape, TaskLoss, stack

# In a larger graph, the sum over all pairs is estimated from this many random nodes.
MAX_NODES = 4096
CHUNK_ROWS = 128


class Settings(ModelSettings):
    width: PositiveInt = Field(default=32, description="Number of units in a hidden layer.")
    embedding: PositiveInt = Field(default=16, description="Dimension of the node embeddings.")
    loss: Literal["sampled", "all_pairs"] = Field(
        default="sampled",
        description="`all_pairs` is the authors' loss, over all message-passing edges. It applies "
        "to full-batch training on undirected links among nodes of one type, with the decoder "
        "`dot`. Otherwise the task's loss with negative sampling is used.",
    )

    tasks = ("link", "edge")

    def operator(self) -> tuple[str, bool]:
        return "symmetric", True  # the degree normalisation, with self loops


class Autoencoder(Network):
    def __init__(self, layers: Sequence[Layer], settings: Settings, shape: Shape) -> None:
        super().__init__(layers)
        pairing = shape.pairing
        is_undirected = pairing is not None and pairing.symmetric and shape.types is None
        self._uses_all_pairs = settings.loss == "all_pairs" and is_undirected

    def loss(self, blocks: Sequence[Block], x: Rows, task_loss: TaskLoss) -> Tensor:
        return self.reconstruction_loss(blocks[-1], self(blocks, x), task_loss)

    def reconstruction_loss(self, block: Block, z: Tensor, task_loss: TaskLoss) -> Tensor:
        is_full_batch = block.is_reused  # only then does a block have all edges among its nodes
        if self._uses_all_pairs and is_full_batch and self.decoder is None:
            return all_pairs_loss(block, z)
        return task_loss(z)


def all_pairs_loss(block: Block, z: Tensor) -> Tensor:
    """Compute the authors' loss over the block's targets, with embeddings z (n_dst, width)."""
    n = len(z)
    rows, columns = block.csr.coordinates
    mask = columns < n
    edge_scores = (z.index_select(0, rows[mask]) * z.index_select(0, columns[mask])).sum(1)
    m = max(1, len(edge_scores))
    s = torch.cat([edge_scores, z.square().sum(1)])
    z_sample = z if n <= MAX_NODES else z[torch.randperm(n)[:MAX_NODES].to(z.device)]
    all_pairs_sum = _SoftplusSum.apply(z_sample) * (n / len(z_sample)) ** 2
    return (softplus(-s).sum() / m + (all_pairs_sum - softplus(s).sum()) / (n * n - m)) / 2


class _SoftplusSum(torch.autograd.Function):
    """Computes Σ softplus(Z Zᵀ) and its gradient 2 σ(Z Zᵀ) Z in chunks, without storing Z Zᵀ."""

    @staticmethod
    def forward(ctx: Any, z: Tensor) -> Tensor:
        total = z.new_zeros(())
        ctx.gradient = torch.zeros_like(z)
        for start in range(0, len(z), CHUNK_ROWS):
            stop = start + CHUNK_ROWS
            rows = z[start:stop]
            s = rows @ z[start:].T
            losses = softplus(s)
            # Z Zᵀ is symmetric, so a pair outside the diagonal block counts twice.
            total += 2 * losses.sum() - losses[:, : len(rows)].sum()
            probabilities = s.sigmoid_()
            ctx.gradient[start:stop].addmm_(probabilities, z[start:], alpha=2)
            ctx.gradient[stop:].addmm_(probabilities[:, len(rows) :].T, rows, alpha=2)
        return total

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return gradient * ctx.gradient


def build(settings: Settings, shape: Shape) -> Network:
    layers = list(stack(settings, shape, partial(GCNConv, bias=False)))
    return Network(layers) if settings.loss == "sampled" else Autoencoder(layers, settings, shape)
