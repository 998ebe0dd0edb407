"""GIN: the graph isomorphism network (Xu et al. 2019)."""

from functools import partial
from typing import cast

import torch
from pydantic import Field
from torch import Tensor, nn

from ..ops.sparse import Rows
from ..sampling.block import Block, Operator
from ..settings.model import SummingSettings
from .linear import Linear
from .network import Convolution, Network, Shape, nonlinearity, stack


class Settings(SummingSettings):
    learn_epsilon: bool = Field(default=True, description="Learn ε. Otherwise it is 0 (GIN-0).")

    supports_relations = True


class GINConv(Convolution):
    """GIN layer, (n_src, n_inputs) → (n_dst, n_outputs): h'_v = MLP((1 + ε) h_v + Σ_u h_u)."""

    def __init__(self, n_inputs: int, n_outputs: int, settings: Settings) -> None:
        super().__init__()
        self.first = Linear(n_inputs, settings.width)
        self.second = Linear(settings.width, n_outputs)
        # With a zero bias, normalisation could not distinguish sums of 2 and of 3 equal embeddings.
        nn.init.uniform_(cast(Tensor, self.first.bias), -(n_inputs**-0.5), n_inputs**-0.5)
        self.between = nonlinearity(settings, settings.width)
        self.epsilon = nn.Parameter(torch.zeros(()), requires_grad=settings.learn_epsilon)

    def forward(self, block: Block, x: Rows) -> Tensor:
        def sum_with_root(h: Tensor) -> Tensor:
            h_dst = (1 + self.epsilon) * h[: block.n_dst]
            return h_dst + block.aggregate(Operator("sum"), h)

        return self.second(self.between(self.first.with_aggregation(sum_with_root, x)))


def build(settings: Settings, shape: Shape) -> Network:
    return stack(settings, shape, partial(GINConv, settings=settings))
