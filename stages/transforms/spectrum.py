"""Regularised spectral embeddings (Qin and Rohe 2013), and the eigensolver that computes them."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from ..graph.relations import undirected
from ..graph.view import View
from .neighbourhoods import Neighbourhoods

# Subspace iteration takes this many QR steps, with POWER cheaper sparse products between two.
ITERATIONS = 5
POWER = 4


def fit_spectrum(view: View, width: int) -> np.ndarray:
    """Return (n, width) leading eigenvectors of D_τ^-½ A D_τ^-½, with D_τ = D + mean degree · I.

    Each row is scaled to a mean square of 1. An isolated node gets zeros.
    """
    graph = Neighbourhoods(undirected(view.edges))
    degrees = graph.edges.weighted_degrees[:, None]
    scale = (degrees + (degrees.mean() or 1)) ** -0.5

    def multiply(vectors: Tensor) -> Tensor:
        x = vectors.numpy()
        for _ in range(POWER):
            x = scale * graph.sum(scale * x)
        return torch.from_numpy(x)

    vectors = top_eigenvectors(multiply, len(degrees), width, ITERATIONS) * (degrees > 0)
    lengths = np.sqrt(np.mean(vectors**2, axis=1, keepdims=True))
    return vectors / np.where(lengths > 0, lengths, 1)


def spectral_features(view: View, graph: Neighbourhoods, spectrum: np.ndarray) -> np.ndarray:
    """Average the embedding over each node's neighbours, which also works for unseen nodes."""
    return graph.mean(view.carried_over(spectrum))


def top_eigenvectors(
    multiply: Callable[[Tensor], Tensor], size: int, count: int, iterations: int
) -> np.ndarray:
    """Find (size, count) leading eigenvectors by subspace iteration (Halko et al. 2011).

    `multiply` applies a symmetric positive semi-definite (size, size) matrix. The largest is first.
    """
    start = np.random.default_rng(0).standard_normal((size, min(count, size)), np.float32)
    basis = torch.from_numpy(start)
    for _ in range(iterations):
        basis = torch.linalg.qr(multiply(basis)).Q.contiguous()
    _, rotation = torch.linalg.eigh(basis.T @ multiply(basis))
    return (basis @ rotation.flip(1)).numpy()
