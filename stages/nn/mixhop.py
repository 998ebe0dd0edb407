"""MixHop: each layer reads several powers of the adjacency matrix (Abu-El-Haija et al. 2019)."""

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
    depth: PositiveInt = Field(default=2, description="Layers, each of which reads `order` hops.")
    order: PositiveInt = Field(
        default=2, description="The highest power. The powers from 0 share a layer's `width`."
    )

    @model_validator(mode="after")
    def _powers_share_the_width(self) -> Self:
        if self.width <= self.order:
            raise ValueError(f"width {self.width} cannot be shared among {self.order + 1} powers")
        return self

    def self_loops(self) -> bool:
        return True

    def hops(self) -> int:
        return self.depth * self.order


class MixHopConv(Diffusion):
    """H' = [H W_0 ‖ Â H W_1 ‖ Â² H W_2 ‖ …] + b, with Â = D̃^-½ (A + I) D̃^-½.

    (s, inputs) → (d, outputs). The terms are joined side by side, or else added.
    """

    def __init__(self, inputs: int, outputs: int, order: int, join: bool) -> None:
        super().__init__(hops=order)
        self.widths = [(outputs + j) // (order + 1) if join else outputs for j in range(order + 1)]
        self.linear = Linear(inputs, sum(self.widths), bias=False)
        self.join = join
        self.bias = torch.nn.Parameter(torch.zeros(outputs))

    def forward(self, blocks: Sequence[Block], x: Rows) -> Tensor:
        h = self.linear(x)
        terms = []
        for block, width in zip(blocks, self.widths, strict=False):
            terms.append(h[: blocks[-1].destinations, :width])
            h = block.aggregate(Operator("symmetric", loops=True), h[:, width:])
        return (torch.cat([*terms, h], 1) if self.join else sum(terms, h)) + self.bias


def build(settings: Settings, shape: Shape) -> Network:
    layer = partial(MixHopConv, order=settings.order)
    return stack(settings, shape, partial(layer, join=True), partial(layer, join=False))
