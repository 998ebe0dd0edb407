"""LightGCN: a vector for each node, averaged over its hops without any weights (He et al. 2020)."""

from collections.abc import Sequence

from pydantic import Field, PositiveInt
from torch import Tensor

from ..sampling.block import Block, Operator
from ..settings.model import ModelSettings
from .linear import Linear
from .network import Diffusion, Layer, Network, Shape
from .normalisations import NORMALISATIONS


class Settings(ModelSettings):
    depth: PositiveInt = Field(default=3, description="K, the hops of propagation.")
    width: PositiveInt = Field(
        default=64, description="Of E. A linear map follows, unless `embedding` is the same."
    )
    learn_ids: bool = Field(default=True, description="With `false`, E is a map of the features.")

    ids_replace_features = True
    tasks = ("recommend", "link")
    sampler = "full"


class LayerMean(Diffusion):
    """Z = mean_k Â^k E for k = 0 … K, with Â = D^-½ A D^-½: (s, width) → (d, width).

    With `residual`, Â + I stands for Â.
    """

    def __init__(self, hops: int, residual: bool) -> None:
        super().__init__(hops)
        self.residual = residual

    def forward(self, blocks: Sequence[Block], e: Tensor) -> Tensor:
        rows = blocks[-1].destinations
        total = e[:rows]
        for block in blocks:
            spread = block.aggregate(Operator("symmetric"), e)
            e = spread + e[: len(spread)] if self.residual else spread
            total = total + e[:rows]
        return total / (1 + len(blocks))


def build(settings: Settings, shape: Shape) -> Network:
    width = settings.width
    normalisation = NORMALISATIONS[settings.normalisation](width)
    vectors = Layer(Linear(shape.inputs, width, bias=False), settings.input_dropout, normalisation)
    resized = None if width == shape.outputs else Linear(width, shape.outputs, bias=False)
    mean = Layer(LayerMean(settings.depth, settings.residual), settings.dropout, resized)
    return Network([vectors, mean])
