"""GNN-AK: each layer runs a GIN on the subgraph around every node (Zhao et al. 2022).

It sees the edges among a node's neighbours, so it tells apart graphs that 1-WL cannot.
"""

from collections.abc import Sequence
from functools import partial

import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from ..ops.sparse import Rows
from ..sampling.block import Block
from ..sampling.egonets import ego_nets
from ..settings.model import Aggregation, SummingSettings
from . import gin
from .linear import Linear, top
from .network import ACTIVATIONS, Diffusion, Network, Shape, stack


class Settings(SummingSettings):
    depth: PositiveInt = Field(default=2, description="Layers, each of which reads subgraphs.")
    radius: PositiveInt = Field(default=1, description="k, the hops that a subgraph spans.")

    def aggregation(self) -> Aggregation:
        return "subgraph"

    def hops(self) -> int:
        return self.depth * (self.radius + 1)  # one more finds the edges among the outermost nodes


class KernelConv(Diffusion):
    """h'_v = [e(v|v) ‖ Σ_u σ(e(u|v) P + c)] W + b: (s, inputs) → (d, outputs).

    e(u|v) is σ of a GIN layer's output for u, on the subgraph of the nodes within k hops of v.
    """

    def __init__(self, inputs: int, outputs: int, settings: Settings) -> None:
        super().__init__(hops=settings.radius + 1)
        width = settings.width
        shared = {"width", "normalisation", "activation"}
        self.entry = Linear(inputs, width)
        self.pool = Linear(width, width)
        self.base = gin.GINConv(width, width, gin.Settings(**settings.model_dump(include=shared)))
        self.output = Linear(2 * width, outputs)
        self.activation = ACTIVATIONS[settings.activation]()

    def forward(self, blocks: Sequence[Block], x: Rows) -> Tensor:
        rows = blocks[-1].destinations
        h = self.entry(top(x, blocks[0].destinations))
        union, centres = ego_nets(blocks[0], rows, self.hops - 1)
        copies = h.index_select(0, union.nodes)
        e = self.activation(self.base(union, copies))
        messages = self.activation(self.pool(e))
        pooled = torch.zeros_like(e[:rows]).index_add(0, centres, messages)
        return self.output(torch.cat([e[:rows], pooled], 1))


def build(settings: Settings, shape: Shape) -> Network:
    return stack(settings, shape, partial(KernelConv, settings=settings))
