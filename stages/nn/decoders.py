"""From two nodes' embeddings to what is predicted of the pair.

Each maps z_u and z_v (k, width), and the pair's own features e (k, features), to (k, outputs).
"""

import numpy as np
import torch
from torch import Tensor, nn

from ..graph.record import Adjacency
from ..ops import backend
from ..ops.cpu.overlap import shared_columns
from ..ops.csr import CSR
from ..ops.dots import PairDots
from ..ops.gather import gather_rows
from ..ops.sparse import SparseMatrix
from .linear import Linear
from .network import Pairing

PAIRS_AT_ONCE = 2**14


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


class NeighbourDecoder(nn.Module):
    """A decoder whose e is Σ_w messages(z)_w, over the common neighbours w of the pair."""

    def messages(self, z: Tensor) -> Tensor:
        """(n, width) → (n, features)."""
        raise NotImplementedError


def decode(
    z: Tensor,
    decoder: nn.Module | None,
    pairs: np.ndarray,
    features: np.ndarray | None = None,
    edges: Adjacency | None = None,
) -> Tensor:
    """(k, 2) rows of z → (k, outputs). Without a decoder it is their dot product.

    `features` (k, f) are the pairs' own. A `NeighbourDecoder` needs the `edges` among z's rows.
    """
    if decoder is None and backend.on_numba(z) and z.dtype == torch.float32:
        return PairDots.apply(z, pairs)
    if features is None:
        features = np.empty((len(pairs), 0), np.float32)
    pieces = []
    for start in range(0, max(len(pairs), 1), PAIRS_AT_ONCE):
        part = slice(start, start + PAIRS_AT_ONCE)
        u, v = (gather_rows(z, end) for end in pairs[part].T)
        if decoder is None:
            pieces.append((u * v).sum(1, keepdim=True))
        elif isinstance(decoder, NeighbourDecoder):
            assert edges
            between, sums = _common_neighbours(edges, pairs[part], z.device)
            pieces.append(decoder(u, v, sums @ decoder.messages(gather_rows(z, between))))
        else:
            pieces.append(decoder(u, v, torch.from_numpy(features[part]).to(u)))
    return torch.cat(pieces)


def _common_neighbours(
    edges: Adjacency, pairs: np.ndarray, device: torch.device
) -> tuple[np.ndarray, SparseMatrix]:
    """The c nodes that are a common neighbour of some pair, and (k, c) with a 1 where they are."""
    neighbours = edges.neighbours
    indptr, shared = shared_columns(neighbours.indptr, neighbours.indices, pairs.astype(np.int64))
    between, columns = np.unique(shared, return_inverse=True)
    csr = CSR.from_numpy(indptr, columns.astype(np.int32), len(between))
    return between, SparseMatrix(csr.to(device), torch.ones(len(shared), device=device))


def build_decoder(name: str, width: int, pairing: Pairing | None) -> nn.Module | None:
    """None stands for the plain dot product, which has no weights."""
    if pairing is None:
        return None
    if name == "mlp" or (name == "auto" and (pairing.ordered or pairing.features)):
        return Perceptron(width, pairing)
    return Product(width, pairing.outputs, pairing.features) if pairing.outputs else None
