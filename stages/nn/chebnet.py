"""ChebNet: spectral filters as Chebyshev polynomials of the Laplacian (Defferrard et al. 2016)."""

from collections.abc import Sequence
from functools import partial

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from ..ops.sparse import Rows
from ..sampling.block import Block, Operator
from ..settings.model import ModelSettings
from .linear import Linear, first_rows
from .network import Diffusion, Network, Shape, stack


class Settings(ModelSettings):
    depth: PositiveInt = Field(default=2, description="Number of layers, `order` hops each.")
    order: PositiveInt = Field(default=2, description="K, the degree of the polynomial.")

    def hops(self) -> int:
        return self.depth * self.order


class ChebConv(Diffusion):
    """Chebyshev convolution: H' = Σ_k T_k(L̂) H W_k + b for k = 0 … K, with L̂ = −D^-½ A D^-½.

    Clenshaw's recurrence sums from k = K down, so it takes K sparse products at the output width:

        B_k = Z_k + 2 L̂ B_{k+1} − B_{k+2},    H' = Z_0 + L̂ B_1 − B_2,    Z_k = H W_k
    """

    def __init__(self, n_inputs: int, n_outputs: int, order: int) -> None:
        super().__init__(hops=order)
        self.linears = nn.ModuleList(
            Linear(n_inputs, n_outputs, bias=k == 0) for k in range(order + 1)
        )

    def forward(self, blocks: Sequence[Block], x: Rows) -> Tensor:
        b = self.linears[-1](x)
        b_previous = torch.zeros_like(b)
        for k, block in zip(reversed(range(self.hops)), blocks, strict=True):
            n_dst = block.n_dst
            propagated = -block.aggregate(Operator("symmetric"), b)
            z = self.linears[k](first_rows(x, n_dst))
            b_next = z + (2 if k else 1) * propagated - b_previous[:n_dst]
            b_previous = b
            b = b_next
        return b


def build(settings: Settings, shape: Shape) -> Network:
    return stack(settings, shape, partial(ChebConv, order=settings.order))
