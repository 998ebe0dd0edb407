"""The relational GCN: weights for each relation and for its inverse (Schlichtkrull et al. 2018)."""

from functools import partial

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from ..ops.sparse import Rows
from ..sampling.block import Block, Operator
from ..settings.model import Direction, ModelSettings, Relations
from .linear import Linear, top
from .network import Convolution, Network, Shape, stack

# Of more, a node as a rule has only some, and it pays to leave the others out of its sum.
FEW_RELATIONS = 4


class Settings(ModelSettings):
    direction: Direction = Field(default="both", description="As for any model.")
    relations: Relations = Field(default="separate", description="As for any model.")
    bases: PositiveInt | None = Field(
        default=None,
        description="B, the matrices of which each relation's weights are a mixture. `null` gives "
        "each relation its own.",
    )

    separable = True


class RGCNConv(Convolution):
    """h'_v = h_v W₀ + Σ_r mean_{u in N_r(v)}(h_u) W_r + b: (s, inputs) → (d, outputs)."""

    def __init__(self, inputs: int, outputs: int, relations: int) -> None:
        super().__init__()
        self.own = Linear(inputs, outputs)
        self.neighbours = nn.ModuleList(
            Linear(inputs, outputs, bias=False) for _ in range(relations)
        )

    def forward(self, block: Block, x: Rows) -> Tensor:
        h = self.own(top(x, block.destinations))
        if isinstance(x, Tensor) and len(self.neighbours) > FEW_RELATIONS:
            means = block.relation_means
            by_relation = zip(self.neighbours, (means.rows @ x).split(means.sizes), strict=True)
            return h + means.summing @ torch.cat([linear(mean) for linear, mean in by_relation])
        for linear, part in zip(self.neighbours.children(), block.by_relation, strict=True):
            assert isinstance(linear, Linear)
            if part.size:
                h = h + linear.aggregated(part, Operator("mean"), x)
        return h


class BasisConv(Convolution):
    """As `RGCNConv`, with W_r = Σ_b a_rb V_b."""

    def __init__(self, inputs: int, outputs: int, relations: int, bases: int) -> None:
        super().__init__()
        self.own = Linear(inputs, outputs)
        self.bases = nn.ModuleList(Linear(inputs, outputs, bias=False) for _ in range(bases))
        self.mixtures = nn.Parameter(torch.randn(relations, bases) / bases**0.5)

    def forward(self, block: Block, x: Rows) -> Tensor:
        h = self.own(top(x, block.destinations))
        products = torch.stack([basis(x) for basis in self.bases], dim=2)
        for mixture, part in zip(self.mixtures, block.by_relation, strict=True):
            if part.size:
                h = h + part.aggregate(Operator("mean"), products @ mixture)
        return h


def build(settings: Settings, shape: Shape) -> Network:
    # The layer keeps the relations apart itself, so that they share W₀.
    merged = shape._replace(relations=1)
    if settings.bases:
        layer = partial(BasisConv, relations=shape.relations, bases=settings.bases)
        return stack(settings, merged, layer)
    return stack(settings, merged, partial(RGCNConv, relations=shape.relations))
