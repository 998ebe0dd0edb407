"""From two nodes' embeddings to what is predicted of the pair.

Each maps z_u and z_v (k, width), and the pair's own features e (k, features), to (k, outputs).
"""

import torch
from torch import Tensor, nn

from graphmill.nn.linear import Linear
from graphmill.nn.network import Pairing


class Product(nn.Module):
    """(z_u ⊙ z_v ‖ e) W + b: a dot product with its own weights per output (Yang et al. 2015)."""

    def __init__(self, width: int, outputs: int, features: int) -> None:
        super().__init__()
        self.linear = Linear(width + features, outputs)

    def forward(self, u: Tensor, v: Tensor, e: Tensor) -> Tensor:
        return self.linear(torch.cat([u * v, e], 1))


class Perceptron(nn.Module):
    """MLP(z_u ⊙ z_v ‖ z_u ‖ z_v ‖ e), with z_u + z_v for the two ends if they can be swapped."""

    def __init__(self, width: int, pairing: Pairing) -> None:
        super().__init__()
        self.symmetric = pairing.symmetric
        vectors = 2 if pairing.symmetric else 3
        self.hidden = Linear(vectors * width + pairing.features, width)
        self.output = Linear(width, pairing.outputs or 1)

    def forward(self, u: Tensor, v: Tensor, e: Tensor) -> Tensor:
        ends = [u + v] if self.symmetric else [u, v]
        return self.output(self.hidden(torch.cat([u * v, *ends, e], 1)).relu())


def build_decoder(name: str, width: int, pairing: Pairing | None) -> nn.Module | None:
    """None stands for the plain dot product, which has no weights."""
    if pairing is None:
        return None
    if name == "mlp" or (name == "auto" and (pairing.ordered or pairing.features)):
        return Perceptron(width, pairing)
    return Product(width, pairing.outputs, pairing.features) if pairing.outputs else None
