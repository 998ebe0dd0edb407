"""MixHop: each layer mixes several powers of the adjacency matrix (Abu-El-Haija et al. 2019)."""

from collections.abc import Sequence
from functools import partial
from typing import Self

import torch
from pydantic import Field, PositiveInt, model_validator
from torch import Tensor

from ..ops.sparse import Rows
from ..sampling.block import Block, Operator
from ..settings.model import ModelSettings
from .linear import Linear
from .network import Diffusion, Network, Shape, stack


class Settings(ModelSettings):
    depth: PositiveInt = Field(default=2, description="Number of layers, `order` hops each.")
    order: PositiveInt = Field(
        default=2, description="Highest power. A layer's `width` is divided among powers 0 to this."
    )

    @model_validator(mode="after")
    def _check_width(self) -> Self:
        if self.width <= self.order:
            raise ValueError(f"`width` ({self.width}) must be greater than `order` ({self.order})")
        return self

    def self_loops(self) -> bool:
        return True

    def hops(self) -> int:
        return self.depth * self.order


class MixHopConv(Diffusion):
    """MixHop layer: H' = [H W_0 ‖ Â H W_1 ‖ Â² H W_2 ‖ …] + b, with Â = D̃^-½ (A + I) D̃^-½.

    (n_src, n_inputs) → (n_dst, n_outputs). The terms are concatenated if `concat`, or else summed.
    """

    def __init__(self, n_inputs: int, n_outputs: int, order: int, concat: bool) -> None:
        super().__init__(hops=order)
        n_terms = order + 1
        self.widths = [(n_outputs + j) // n_terms if concat else n_outputs for j in range(n_terms)]
        self.linear = Linear(n_inputs, sum(self.widths), bias=False)
        self.concat = concat
        self.bias = torch.nn.Parameter(torch.zeros(n_outputs))

    def forward(self, blocks: Sequence[Block], x: Rows) -> Tensor:
        h = self.linear(x)
        terms = []
        for block, width in zip(blocks, self.widths, strict=False):
            terms.append(h[: blocks[-1].n_dst, :width])
            h = block.aggregate(Operator("symmetric", loops=True), h[:, width:])
        return (torch.cat([*terms, h], 1) if self.concat else sum(terms, h)) + self.bias


def build(settings: Settings, shape: Shape) -> Network:
    layer = partial(MixHopConv, order=settings.order)
    return stack(settings, shape, partial(layer, concat=True), partial(layer, concat=False))
