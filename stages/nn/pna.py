"""PNA: principal neighbourhood aggregation, with several aggregators (Corso et al. 2020)."""

from functools import partial

import torch
from torch import Tensor

from ..ops.sparse import Rows
from ..sampling.block import Block, Operator
from ..settings.model import Aggregation, SummingSettings
from .linear import Linear, first_rows
from .network import Convolution, Network, Shape, stack


class Settings(SummingSettings):
    supports_relations = True

    def aggregation(self) -> Aggregation:
        return "max"


class PNAConv(Convolution):
    """PNA layer: h'_v = h_v W₀ + a_v W₁ + s_v a_v W₂ + a_v W₃ / s_v + b, where

    a_v = [mean ‖ max ‖ min ‖ standard deviation] over the neighbours u of h_u P + h_v Q + c
    s_v = log(1 + d_v) / δ, with d the degree and δ the mean of log(1 + d) in the training graph

    The term h_v Q + c is the same in all of v's messages, so it is added after the aggregation.
    """

    delta: Tensor

    def __init__(self, n_inputs: int, n_outputs: int, width: int, delta: float) -> None:
        super().__init__()
        self.sender = Linear(n_inputs, width, bias=False)
        self.receiver = Linear(n_inputs, width)
        self.own = Linear(n_inputs, n_outputs)  # the root weight
        self.scales = Linear(4 * width, 3 * n_outputs, bias=False)
        self.register_buffer("delta", torch.tensor(delta or 1.0))

    def forward(self, block: Block, x: Rows) -> Tensor:
        z = self.sender(x)
        x_dst = first_rows(x, block.n_dst)
        maximum, negated_minimum = block.maximum(torch.cat([z, -z], 1)).chunk(2, 1)
        mean, mean_square = block.aggregate(Operator("mean"), torch.cat([z, z * z], 1)).chunk(2, 1)
        variance = mean_square - mean * mean
        # A smaller variance is rounding error, which the square root would amplify in the gradient.
        std = (variance * (variance > 1e-6 * mean_square) + 1e-5).sqrt()
        degrees = block.degrees[: block.n_dst, None]
        shift = self.receiver(x_dst)
        a = torch.cat([mean + shift, maximum + shift, shift - negated_minimum, std], 1)
        s = degrees.clamp(min=1).log1p() / self.delta
        identity, amplified, attenuated = self.scales(a * (degrees > 0)).chunk(3, 1)
        return self.own(x_dst) + identity + s * amplified + attenuated / s


def build(settings: Settings, shape: Shape) -> Network:
    return stack(settings, shape, partial(PNAConv, width=settings.width, delta=shape.log_degree))
