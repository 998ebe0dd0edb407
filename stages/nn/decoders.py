"""From two nodes' embeddings to what is predicted of the pair: 2 × (k, width) → (k, outputs)."""

import torch
from torch import Tensor, nn

from graphmill.nn.linear import Linear
from graphmill.nn.network import Pairing


class Product(nn.Module):
    """(z_u ⊙ z_v) W + b: a dot product with its own weights for each output (Yang et al. 2015)."""

    def __init__(self, width: int, outputs: int) -> None:
        super().__init__()
        self.linear = Linear(width, outputs)

    def forward(self, u: Tensor, v: Tensor) -> Tensor:
        return self.linear(u * v)


class Perceptron(nn.Module):
    """MLP(z_u ⊙ z_v ‖ z_u ‖ z_v), with z_u + z_v for the last two if the order means nothing."""

    def __init__(self, width: int, outputs: int, symmetric: bool) -> None:
        super().__init__()
        self.hidden, self.output = Linear((3 - symmetric) * width, width), Linear(width, outputs)
        self.symmetric = symmetric

    def forward(self, u: Tensor, v: Tensor) -> Tensor:
        ends = [u + v] if self.symmetric else [u, v]
        return self.output(self.hidden(torch.cat([u * v, *ends], 1)).relu())


def build_decoder(name: str, width: int, pairing: Pairing | None) -> nn.Module | None:
    """None stands for the plain dot product, which has no weights."""
    if pairing and name == "mlp":
        return Perceptron(width, pairing.outputs or 1, pairing.symmetric)
    return Product(width, pairing.outputs) if pairing and pairing.outputs else None
