"""Where a node lies in its graph, from the regularised spectrum (Qin and Rohe 2013)."""

import numpy as np
import torch
from torch import Tensor

from ..graph.relations import undirected
from ..graph.view import View
from .neighbourhoods import Neighbourhoods
from .subspace import leading_vectors

ITERATIONS = 5
# Products between two orthogonalisations, which cost more than they do.
POWER = 4


def fit_spectrum(view: View, width: int) -> np.ndarray:
    """(n, width): leading eigenvectors of D_τ^-½ A D_τ^-½, with τ the mean degree added to D.

    Each row has a mean square of 1, or is zero if the node has no edge.
    """
    graph = Neighbourhoods(undirected(view.edges))
    degrees = graph.edges.weighted_degrees[:, None]
    scale = (degrees + (degrees.mean() or 1)) ** -0.5

    def multiply(vectors: Tensor) -> Tensor:
        x = vectors.numpy()
        for _ in range(POWER):
            x = scale * graph.total(scale * x)
        return torch.from_numpy(x)

    vectors = leading_vectors(multiply, len(degrees), width, ITERATIONS) * (degrees > 0)
    lengths = np.sqrt(np.mean(vectors**2, axis=1, keepdims=True))
    return vectors / np.where(lengths > 0, lengths, 1)


def spectral_features(view: View, graph: Neighbourhoods, spectrum: np.ndarray) -> np.ndarray:
    """(n, width): the mean over the neighbours, which a new node has as well as a known one."""
    return graph.mean(view.carried_over(spectrum))
