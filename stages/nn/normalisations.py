"""Normalisations of a layer's output: (n, width) → (n, width)."""

from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..ops import backend
from ..ops.activation import BatchNormRelu, LayerNormRelu, column_moments

# The weight of a batch in the running statistics, as in torch's batch normalisation.
MOMENTUM = 0.1


class BatchNorm(nn.BatchNorm1d):
    """Batch normalisation that also accepts a batch of one row."""

    def forward(self, input: Tensor) -> Tensor:
        # A sampler may make a batch of one row. It has no variance, so use the running statistics.
        if len(input) > 1:
            return super().forward(input)
        statistics = (self.running_mean, self.running_var)
        return functional.batch_norm(input, *statistics, self.weight, self.bias, eps=self.eps)

    def track(self, h: Tensor) -> Tensor:
        """Update the running statistics, and return the batch's mean and 1 / σ as (2, width)."""
        mean, variance = column_moments(h)
        cast(Tensor, self.running_mean).lerp_(mean, MOMENTUM)
        cast(Tensor, self.running_var).lerp_(variance * len(h) / (len(h) - 1), MOMENTUM)
        cast(Tensor, self.num_batches_tracked).add_(1)
        return torch.stack([mean, (variance + self.eps).rsqrt()])


class UnitLength(nn.Module):
    """L2-normalises each row. A row of zeros is unchanged."""

    def forward(self, h: Tensor) -> Tensor:
        # Not `normalize`, whose gradient at a row of zeros is 1 / eps.
        length = h.norm(dim=1, keepdim=True)
        return h / length.where(length > 0, 1)


class PairNorm(nn.Module):
    """PairNorm-SI (Zhao and Akoglu 2020): h'_v = c_v / √(ε + ‖c_v‖²), with c_v = h_v − mean_u h_u.

    The mean squared distance between nodes then stays about 2 after every layer. Evaluation uses
    the running mean from training, so that a node's output does not depend on its batch.
    """

    centre: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(width))

    def forward(self, h: Tensor) -> Tensor:
        centre = self.centre
        if self.training and len(h) > 1:
            centre = h.mean(0)
            self.centre.lerp_(centre.detach(), MOMENTUM)
        c = h - centre
        return c * (1e-6 + c.square().sum(1, keepdim=True)).rsqrt()


NORMALISATIONS = {"none": nn.Identity, "batch": BatchNorm, "layer": nn.LayerNorm, "pair": PairNorm}


class Nonlinearity(nn.Sequential):
    """Computes activation(normalisation(h)) + residual, by a fused CPU kernel if there is one."""

    def forward(self, h: Tensor, residual: Tensor | None = None) -> Tensor:
        norm, activation = self
        if isinstance(activation, nn.ReLU) and backend.on_numba(h) and h.dtype == torch.float32:
            if isinstance(norm, nn.LayerNorm) and h.dim() == 2:
                return LayerNormRelu.apply(h, norm.weight, norm.bias, residual, norm.eps)
            if isinstance(norm, BatchNorm) and norm.training and len(h) > 1:
                return BatchNormRelu.apply(h, norm.weight, norm.bias, residual, norm.track(h))
        h = activation(norm(h))
        return h if residual is None else h + residual
