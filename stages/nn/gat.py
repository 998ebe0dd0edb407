"""The graph attention network, with several heads (Veličković et al. 2018)."""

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
    activation: Activation = Field(default="elu", description="The non-linearity.")
    heads: PositiveInt = Field(
        default=4, description="Heads in a hidden layer. They share its `width` and are joined."
    )
    output_heads: PositiveInt = Field(
        default=1, description="Heads in the output layer, which are averaged."
    )
    attention_dropout: Rate = Field(default=0.0, description="Dropout rate on the coefficients.")
    message_dropout: Rate = Field(
        default=0.0, description="Dropout rate on h W, after the coefficients are computed."
    )

    separable = True

    @model_validator(mode="after")
    def _heads_share_the_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width {self.width} cannot be shared among {self.heads} heads")
        return self

    def aggregation(self) -> Aggregation:
        return "attention"


class GATConv(Convolution):
    """h'_v = Σ_u α_vu z_u + b for each head, over the neighbours u and v itself, where

        z = h W,    α_v = softmax_u LeakyReLU(z_v · a₁ + z_u · a₂)

    (s, inputs) → (d, outputs). Heads are joined side by side, or else averaged.
    """

    def __init__(self, inputs: int, outputs: int, heads: int, join: bool, settings: Settings):
        super().__init__()
        width = outputs // heads if join else outputs
        self.linear = Linear(inputs, heads * width, bias=False)
        limit = (6 / (width + 1)) ** 0.5  # Glorot's, for each head's map from `width` to 1
        self.a = nn.Parameter(torch.empty(2, heads, width).uniform_(-limit, limit))
        self.bias = nn.Parameter(torch.zeros(outputs))
        self.join = join
        self.message_dropout = settings.message_dropout
        self.attention_dropout = settings.attention_dropout

    def forward(self, block: Block, x: Rows) -> Tensor:
        message_rate = self.message_dropout if self.training else 0.0
        attention_rate = self.attention_dropout if self.training else 0.0
        z = self.linear(x).unflatten(1, self.a.shape[1:])
        destination_scores = (z[: block.destinations] * self.a[0]).sum(-1)
        source_scores = (z * self.a[1]).sum(-1)
        h = block.attend(
            dropout(z, message_rate), destination_scores, source_scores, attention_rate
        )
        return (h.flatten(1) if self.join else h.mean(1)) + self.bias


def build(settings: Settings, shape: Shape) -> Network:
    hidden = partial(GATConv, heads=settings.heads, join=True, settings=settings)
    last = partial(GATConv, heads=settings.output_heads, join=False, settings=settings)
    return stack(settings, shape, hidden, last)
