"""H2GCN: a node, its neighbours and theirs are kept apart, for heterophily (Zhu et al. 2020).

    R_0 = relu(X W),    R_k = [Â₁ R_{k−1} ‖ Â₂ R_{k−1}],    Y = [R_0 ‖ R_1 ‖ …] W_c

Â₁ and Â₂ join the nodes at distance exactly 1 and exactly 2. The precompute stage makes them as two
features of one set of edges, on which the sampler then works.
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
        default=2, le=6, description="Rounds. Each reads two hops and doubles the width."
    )
    classifier: Literal[True] = Field(
        default=True, description="It always ends with a linear layer."
    )

    def aggregation(self) -> Aggregation:
        return "edgewise"

    def transforms(self) -> dict[str, Transform]:
        two_hops = Transform("precompute", "two_hops", {}, per_view=True)
        return super().transforms() | {"edges": two_hops}


class Rounds(Diffusion):
    """R_0 → [R_0 ‖ R_1 ‖ … ‖ R_K]: (s, width) → (d, (2^(K+1) − 1) width)."""

    def forward(self, blocks: Sequence[Block], r: Tensor) -> Tensor:
        rounds = [r]
        for block in blocks:
            near = block.aggregate(Operator("sum", feature=0), rounds[-1])
            far = block.aggregate(Operator("sum", feature=1), rounds[-1])
            rounds.append(torch.cat([near, far], 1))
        return torch.cat([r[: blocks[-1].destinations] for r in rounds], 1)


def build(settings: Settings, shape: Shape) -> Network:
    *first, _ = stack(settings.model_copy(update={"depth": 1, "classifier": True}), shape, Linear)
    joined = (2 ** (settings.depth + 1) - 1) * settings.width
    output = Layer(Linear(joined, shape.outputs), settings.dropout)
    return Network([*first, Layer(Rounds(settings.depth), 0), output])
