"""VGAE: the variational graph auto-encoder (Kipf and Welling 2016).

A GCN outputs μ and log σ. Training samples z ~ N(μ, σ²) and, for a batch of n nodes, adds the loss

    mean_v KL(N(μ_v, σ_v²) ‖ N(0, I)) / n

Evaluation uses μ.
"""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor, nn

from ..ops.sparse import Rows
from ..sampling.block import Block
from . import gae
from .gcn import GCNConv
from .network import Layer, Network, Shape, TaskLoss, stack

MAX_LOG_SIGMA = 10


class Settings(gae.Settings):
    pass


class Mean(nn.Module):
    """Takes μ from [μ ‖ log σ]."""

    def forward(self, h: Tensor) -> Tensor:
        return h.chunk(2, dim=1)[0]


class VariationalAutoencoder(gae.Autoencoder):
    def loss(self, blocks: Sequence[Block], x: Rows, task_loss: TaskLoss) -> Tensor:
        *_, mu_and_log_sigma, mu = self.states(blocks, x)
        log_sigma = mu_and_log_sigma.chunk(2, dim=1)[1].clamp(max=MAX_LOG_SIGMA)
        divergence = (mu.square() + (2 * log_sigma).exp() - 1 - 2 * log_sigma).sum(1).mean() / 2
        z = mu + log_sigma.exp() * torch.randn_like(mu)
        return self.reconstruction_loss(blocks[-1], z, task_loss) + divergence / len(mu)


def build(settings: Settings, shape: Shape) -> Network:
    encoder_shape = shape._replace(outputs=2 * shape.outputs)
    layers = [*stack(settings, encoder_shape, partial(GCNConv, bias=False)), Layer(Mean(), 0)]
    return VariationalAutoencoder(layers, settings, shape)
