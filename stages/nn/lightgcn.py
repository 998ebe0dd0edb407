"""LightGCN: a vector for each node, averaged over its hops without any weights (He et al. 2020)."""

from collections.abc import Sequence

from pydantic import Field, PositiveInt
from torch import Tensor

from graphmill.nn.linear import Linear
from graphmill.nn.network import Diffusion, Layer, Network, Shape
from graphmill.sampling.block import Block, Operator
from graphmill.settings.model import ModelSettings


class Settings(ModelSettings):
    depth: PositiveInt = Field(default=3, description="K, the hops of propagation.")
    learn_ids: bool = Field(default=True, description="With `false`, E is a map of the features.")

    ids_replace_features = True
    tasks = ("recommend", "link")
    sampler = "full"


class LayerMean(Diffusion):
    """Z = mean_k Â^k E for k = 0 … K, with Â = D^-½ A D^-½: (s, width) → (d, width)."""

    def forward(self, blocks: Sequence[Block], e: Tensor) -> Tensor:
        rows = blocks[-1].destinations
        total = e[:rows]
        for block in blocks:
            e = block.aggregate(Operator("symmetric"), e)
            total = total + e[:rows]
        return total / (1 + len(blocks))


def build(settings: Settings, shape: Shape) -> Network:
    vectors = Layer(Linear(shape.inputs, shape.outputs, bias=False), settings.input_dropout)
    return Network([vectors, Layer(LayerMean(settings.depth), settings.dropout)])
