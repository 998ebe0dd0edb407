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
    """Batch normalisation that also takes a batch of one row."""

    def forward(self, input: Tensor) -> Tensor:
        # A batch of one row, which a sampler may make, has no variance of its own.
        if len(input) > 1:
            return super().forward(input)
        statistics = (self.running_mean, self.running_var)
        return functional.batch_norm(input, *statistics, self.weight, self.bias, eps=self.eps)

    def observe(self, h: Tensor) -> Tensor:
        """Take a batch into the running statistics. Returns its own (2, width) mean and 1 / σ."""
        mean, variance = column_moments(h)
        cast(Tensor, self.running_mean).lerp_(mean, MOMENTUM)
        cast(Tensor, self.running_var).lerp_(variance * len(h) / (len(h) - 1), MOMENTUM)
        cast(Tensor, self.num_batches_tracked).add_(1)
        return torch.stack([mean, (variance + self.eps).rsqrt()])


class UnitLength(nn.Module):
    """Scales each row to length 1. A row of zeros stays as it is."""

    def forward(self, h: Tensor) -> Tensor:
        # Not `normalize`, whose gradient at a row of zeros is 1 / eps.
        length = h.norm(dim=1, keepdim=True)
        return h / length.where(length > 0, 1)


class PairNorm(nn.Module):
    """h'_v = c_v / √(ε + ‖c_v‖²), where c_v = h_v − mean_u h_u (Zhao and Akoglu 2020, PN-SI).

    The mean squared distance between nodes then stays about 2 after every layer. Evaluation takes
    the mean from training, so that a node's result does not depend on the rest of its batch.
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
    """activation(normalisation(h)) + residual, from those two modules. The usual ones are fused."""

    def forward(self, h: Tensor, residual: Tensor | None = None) -> Tensor:
        norm, activation = self
        if isinstance(activation, nn.ReLU) and backend.on_numba(h) and h.dtype == torch.float32:
            if isinstance(norm, nn.LayerNorm) and h.dim() == 2:
                return LayerNormRelu.apply(h, norm.weight, norm.bias, residual, norm.eps)
            if isinstance(norm, BatchNorm) and norm.training and len(h) > 1:
                return BatchNormRelu.apply(h, norm.weight, norm.bias, residual, norm.observe(h))
        h = activation(norm(h))
        return h if residual is None else h + residual
