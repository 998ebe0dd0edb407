"""LightGCN: learned node embeddings, averaged over linear propagation steps (He et al. 2020)."""

from collections.abc import Sequence

from pydantic import Field, PositiveInt
from torch import Tensor

from ..sampling.block import Block, Operator
from ..settings.model import ModelSettings
from .linear import Linear
from .network import Diffusion, Layer, Network, Shape
from .normalisations import NORMALISATIONS


class Settings(ModelSettings):
    depth: PositiveInt = Field(default=3, description="K, the number of propagation steps.")
    width: PositiveInt = Field(
        default=64, description="Dimension of the learned embeddings, projected to `embedding`."
    )
    learn_ids: bool = Field(default=True, description="With `false`, project the features instead.")

    ids_replace_features = True
    tasks = ("recommend", "link")
    sampler = "full"


class LayerMean(Diffusion):
    """LightGCN's propagation of the embeddings E: Z = mean_k Â^k E for k = 0 … K.

    Â = D^-½ A D^-½, plus I with `residual`. (n_src, width) → (n_dst, width).
    """

    def __init__(self, hops: int, residual: bool) -> None:
        super().__init__(hops)
        self.residual = residual

    def forward(self, blocks: Sequence[Block], e: Tensor) -> Tensor:
        n_dst = blocks[-1].n_dst
        total = e[:n_dst]
        for block in blocks:
            propagated = block.aggregate(Operator("symmetric"), e)
            e = propagated + e[: len(propagated)] if self.residual else propagated
            total = total + e[:n_dst]
        return total / (1 + len(blocks))


def build(settings: Settings, shape: Shape) -> Network:
    width = settings.width
    normalisation = NORMALISATIONS[settings.normalisation](width)
    lookup = Layer(Linear(shape.inputs, width, bias=False), settings.input_dropout, normalisation)
    projection = None if width == shape.outputs else Linear(width, shape.outputs, bias=False)
    mean_layer = Layer(LayerMean(settings.depth, settings.residual), settings.dropout, projection)
    return Network([lookup, mean_layer])
