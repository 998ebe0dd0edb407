"""GAT: the graph attention network, with multi-head attention (Veličković et al. 2018)."""

from functools import partial
from typing import Self

import torch
from pydantic import Field, PositiveInt, model_validator
from torch import Tensor, nn

from ..ops.dropout import dropout
from ..ops.sparse import Rows
from ..sampling.block import Block
from ..settings.model import Activation, Aggregation, ModelSettings, Rate
from .linear import Linear
from .network import Convolution, Network, Shape, stack


class Settings(ModelSettings):
    activation: Activation = Field(default="elu", description="Activation function.")
    heads: PositiveInt = Field(
        default=4, description="Heads in a hidden layer, which are concatenated to its `width`."
    )
    output_heads: PositiveInt = Field(
        default=1, description="Heads in the output layer, which are averaged."
    )
    attention_dropout: Rate = Field(default=0.0, description="Dropout rate on attention weights.")
    message_dropout: Rate = Field(
        default=0.0, description="Dropout rate on h W, after the attention weights are computed."
    )

    supports_relations = True

    @model_validator(mode="after")
    def _check_heads(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"`width` ({self.width}) must be divisible by `heads` ({self.heads})")
        return self

    def aggregation(self) -> Aggregation:
        return "attention"


class GATConv(Convolution):
    """GAT layer. Each head computes h'_v = Σ_u α_vu z_u + b over the neighbours u and v itself:

        z = h W,    α_v = softmax_u LeakyReLU(z_v · a₁ + z_u · a₂)

    (n_src, n_inputs) → (n_dst, n_outputs). The heads are concatenated if `concat`, else averaged.
    """

    def __init__(
        self, n_inputs: int, n_outputs: int, n_heads: int, concat: bool, settings: Settings
    ):
        super().__init__()
        width = n_outputs // n_heads if concat else n_outputs
        self.linear = Linear(n_inputs, n_heads * width, bias=False)
        limit = (6 / (width + 1)) ** 0.5  # Glorot initialisation of a map from `width` to 1
        self.a = nn.Parameter(torch.empty(2, n_heads, width).uniform_(-limit, limit))
        self.bias = nn.Parameter(torch.zeros(n_outputs))
        self.concat = concat
        self.message_dropout = settings.message_dropout
        self.attention_dropout = settings.attention_dropout

    def forward(self, block: Block, x: Rows) -> Tensor:
        message_rate = self.message_dropout if self.training else 0.0
        attention_rate = self.attention_dropout if self.training else 0.0
        z = self.linear(x).unflatten(1, self.a.shape[1:])
        a_dst = (z[: block.n_dst] * self.a[0]).sum(-1)
        a_src = (z * self.a[1]).sum(-1)
        h = block.attend(dropout(z, message_rate), a_dst, a_src, attention_rate)
        return (h.flatten(1) if self.concat else h.mean(1)) + self.bias


def build(settings: Settings, shape: Shape) -> Network:
    make_hidden = partial(GATConv, n_heads=settings.heads, concat=True, settings=settings)
    make_last = partial(GATConv, n_heads=settings.output_heads, concat=False, settings=settings)
    return stack(settings, shape, make_hidden, make_last)
