"""GPR-GNN: an MLP followed by generalised PageRank with learned weights (Chien et al. 2021)."""

from collections.abc import Sequence

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from ..sampling.block import Block, Operator
from ..settings.model import ModelSettings
from .linear import Linear
from .network import Diffusion, Layer, Network, Shape, stack


class Settings(ModelSettings):
    depth: PositiveInt = Field(default=2, description="Number of layers in the MLP.")
    steps: PositiveInt = Field(default=10, description="K, the number of propagation steps.")
    teleport: float = Field(
        default=0.1, gt=0, le=1, description="α of the PageRank that initialises the weights."
    )

    def self_loops(self) -> bool:
        return True

    def hops(self) -> int:
        return self.steps


class Propagation(Diffusion):
    """Generalised PageRank: H' = Σ_k γ_k Â^k H for k = 0 … K, with Â = D̃^-½ (A + I) D̃^-½.

    Initially γ_k = α (1 − α)^k and γ_K = (1 − α)^K. Negative weights can model heterophily.
    """

    def __init__(self, steps: int, teleport: float) -> None:
        super().__init__(hops=steps)
        gamma = (1 - teleport) ** torch.arange(steps + 1.0)
        gamma[:-1] *= teleport
        self.gamma = nn.Parameter(gamma)

    def forward(self, blocks: Sequence[Block], h: Tensor) -> Tensor:
        n_dst = blocks[-1].n_dst
        total = self.gamma[0] * h[:n_dst]
        for gamma, block in zip(self.gamma[1:], blocks, strict=True):
            h = block.aggregate(Operator("symmetric", loops=True), h)
            total = total + gamma * h[:n_dst]
        return total


def build(settings: Settings, shape: Shape) -> Network:
    propagation = Layer(Propagation(settings.steps, settings.teleport), 0)
    return Network([*stack(settings, shape, Linear), propagation])
