"""NCN: link prediction from the endpoints and their common neighbours (Wang et al. 2024)."""

from collections.abc import Sequence

from pydantic import Field, PositiveInt
from torch import Tensor, nn

from ..sampling.block import Block, Operator
from ..settings.model import ModelSettings, Rate
from .decoders import NeighbourDecoder
from .linear import Linear
from .network import Diffusion, Layer, Network, Shape


class Settings(ModelSettings):
    depth: PositiveInt = Field(default=1, description="Number of parameter-free propagation steps.")
    embedding: PositiveInt = Field(default=128, description="Dimension of the node embeddings.")
    width: PositiveInt = Field(default=128, description="Units in the decoder's hidden layers.")
    output_dropout: Rate = Field(default=0.0, description="Dropout rate on the node embeddings.")
    decoder_dropout: Rate = Field(default=0.0, description="Dropout rate within the decoder.")

    tasks = ("link",)
    sampler = "masked"
    reads_common_neighbours = True

    def self_loops(self) -> bool:
        return True


class Propagation(Diffusion):
    """Computes H' = Â^K H, with Â = D̃^-½ (A + I) D̃^-½: (n_src, width) → (n_dst, width)."""

    def forward(self, blocks: Sequence[Block], h: Tensor) -> Tensor:
        for block in blocks:
            h = block.aggregate(Operator("symmetric", loops=True), h)
        return h


class CommonNeighbours(NeighbourDecoder):
    """NCN's decoder: MLP(f(z_u ⊙ z_v) + g(Σ_w z_w + m(z_w))) over the common neighbours w.

    f, g and m are MLPs. For asymmetric pairs, the input of f is z_u ⊙ z_v + z_u P + z_v Q.
    """

    def __init__(self, settings: Settings, is_symmetric: bool) -> None:
        super().__init__()
        z_dim = settings.embedding
        width = settings.width

        def layer(n_inputs: int, n_outputs: int, normalise: bool = True) -> nn.Module:
            normalisation = nn.LayerNorm(n_outputs) if normalise else nn.Identity()
            dropout = nn.Dropout(settings.decoder_dropout)
            return nn.Sequential(nn.Linear(n_inputs, n_outputs), normalisation, dropout, nn.ReLU())

        self.m = nn.Sequential(layer(z_dim, width, normalise=False), layer(width, z_dim))
        self.g = nn.Sequential(layer(z_dim, width, normalise=False), layer(width, width))
        self.f = layer(z_dim, width)
        self.sides = None if is_symmetric else nn.ModuleList(nn.Linear(z_dim, z_dim) for _ in "uv")
        self.mlp = nn.Sequential(layer(width, width), nn.Linear(width, 1))

    def messages(self, z: Tensor) -> Tensor:
        return z + self.m(z)

    def forward(self, u: Tensor, v: Tensor, neighbour_sum: Tensor) -> Tensor:
        endpoints = u * v if self.sides is None else u * v + self.sides[0](u) + self.sides[1](v)
        return self.mlp(self.f(endpoints) + self.g(neighbour_sum))


def build(settings: Settings, shape: Shape) -> Network:
    projection = Layer(Linear(shape.inputs, shape.outputs), settings.input_dropout)
    propagation = Layer(Propagation(settings.depth), settings.dropout)
    return Network([projection, propagation, Layer(nn.Identity(), settings.output_dropout)])


def build_decoder(settings: Settings, shape: Shape) -> nn.Module:
    assert shape.pairing
    return CommonNeighbours(settings, shape.pairing.symmetric)
