"""H2GCN: separate ego, 1-hop and 2-hop embeddings, for heterophilous graphs (Zhu et al. 2020).

    R_0 = relu(X W),    R_k = [Â₁ R_{k−1} ‖ Â₂ R_{k−1}],    Y = [R_0 ‖ R_1 ‖ …] W_c

Â₁ and Â₂ connect the nodes at distance exactly 1 and exactly 2. The precompute stage stores them as
two edge features on the union of their edges, which is the graph that the sampler sees.
"""

from collections.abc import Sequence
from typing import Literal

import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from ..sampling.block import Block, Operator
from ..settings.model import Aggregation, ModelSettings
from ..settings.transform import Transform
from .linear import Linear
from .network import Diffusion, Layer, Network, Shape, stack


class Settings(ModelSettings):
    depth: PositiveInt = Field(
        default=2, le=6, description="Number of rounds. Each spans two hops and doubles the width."
    )
    classifier: Literal[True] = Field(default=True, description="The last layer is always linear.")

    def aggregation(self) -> Aggregation:
        return "edgewise"

    def transforms(self) -> dict[str, Transform]:
        two_hops = Transform("precompute", "two_hops", {}, per_view=True)
        return super().transforms() | {"edges": two_hops}


class Rounds(Diffusion):
    """Computes [R_0 ‖ R_1 ‖ … ‖ R_K] from R_0: (n_src, width) → (n_dst, (2^(K+1) − 1) width)."""

    def forward(self, blocks: Sequence[Block], r: Tensor) -> Tensor:
        rounds = [r]
        for block in blocks:
            one_hop = block.aggregate(Operator("sum", feature=0), rounds[-1])
            two_hops = block.aggregate(Operator("sum", feature=1), rounds[-1])
            rounds.append(torch.cat([one_hop, two_hops], 1))
        return torch.cat([r[: blocks[-1].n_dst] for r in rounds], 1)


def build(settings: Settings, shape: Shape) -> Network:
    *layers, _ = stack(settings.model_copy(update={"depth": 1, "classifier": True}), shape, Linear)
    total_width = (2 ** (settings.depth + 1) - 1) * settings.width
    output = Layer(Linear(total_width, shape.outputs), settings.dropout)
    return Network([*layers, Layer(Rounds(settings.depth), 0), output])
