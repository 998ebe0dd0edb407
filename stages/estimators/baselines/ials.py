"""Matrix factorisation of implicit feedback, by alternating least squares (Hu et al. 2008).

With p a preference, the vectors of users u and items i minimise

    Σ_ui (1 + α |p_ui|) ([p_ui > 0] − x_u · y_i)² + λ (Σ_u |x_u|² + Σ_i |y_i|²)

over all pairs. A query's vector is solved from its history in the same way, so a new user has one.
"""

from collections.abc import Iterator

import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt
from scipy import sparse

from ...graph.view import View
from ...ops.cpu.jit import reordering_kernel
from ...ranking.nearest import Nearest
from ...ranking.queries import Queries
from ...settings.model import EstimatorSettings
from ...storage.artifact import Arrays
from ...tasks.base import Outputs
from .collaborative import Collaborative

# Of conjugate gradients: from the last solution in training, and from 0 for a query.
TRAINING_STEPS = 3
QUERY_STEPS = 20


class Settings(EstimatorSettings):
    embedding: PositiveInt = Field(default=64, description="The width of a vector.")
    confidence: PositiveFloat = Field(default=4.0, description="α.")
    penalties: list[PositiveFloat] = Field(
        default=[30, 10, 100], min_length=1, description="The values of λ to choose from."
    )
    rounds: PositiveInt = Field(default=10, description="How often each side is solved.")

    tasks = ("recommend",)


class Estimator(Collaborative):
    """Its state has the vectors of the `users` and of the `items`."""

    def solved(self, liking: sparse.csr_array, penalties: list[float]) -> Iterator[Arrays]:
        settings = self.settings
        by_item = liking.T.tocsr()
        for penalty in penalties:
            random = np.random.default_rng(self.context.seed)
            users = np.zeros((liking.shape[0], settings.embedding), np.float32)
            items = 0.1 * random.standard_normal((liking.shape[1], settings.embedding), np.float32)
            for _ in range(settings.rounds):
                for rows, own, other in ((liking, users, items), (by_item, items, users)):
                    gram = _gram(other, penalty)
                    _solve(rows, own, other, gram, settings.confidence, TRAINING_STEPS)
            yield {"users": users, "items": items}

    def predict(self, view: View, nodes: np.ndarray) -> Outputs:
        vectors = np.zeros((view.edges.node_count, self.settings.embedding), np.float32)
        users, items = self.ends
        vectors[items.start : items.stop] = self.state.arrays["items"]
        scorer = FoldingIn(vectors.copy(), self.settings.confidence, self.state.metadata["penalty"])
        vectors[users.start : users.stop] = self.state.arrays["users"]
        return Outputs(torch.from_numpy(vectors[nodes]), scorer=scorer)


class FoldingIn(Nearest):
    """`vectors` are the items', and zeros for all other nodes."""

    floor = 0.0

    def __init__(self, vectors: np.ndarray, confidence: float, penalty: float) -> None:
        super().__init__(vectors)
        self._loss = _gram(vectors, penalty), confidence

    def embedded(self, queries: Queries) -> np.ndarray:
        solved = np.zeros((queries.size, self.vectors.shape[1]), np.float32)
        _solve(queries.weights, solved, self.vectors, *self._loss, QUERY_STEPS)
        return solved


def _gram(vectors: np.ndarray, penalty: float) -> np.ndarray:
    return vectors.T @ vectors + np.float32(penalty) * np.eye(vectors.shape[1], dtype=np.float32)


def _solve(
    rows: sparse.csr_array,
    own: np.ndarray,
    other: np.ndarray,
    gram: np.ndarray,
    confidence: float,
    steps: int,
) -> None:
    """Improve each row's vector in `own`, with those of the columns in `other` fixed."""
    extra = (confidence * np.abs(rows.data)).astype(np.float32)
    pulls = (1 + extra) * (rows.data > 0)
    structure = rows.indptr.astype(np.int64), rows.indices.astype(np.int32)
    _conjugate_gradients(*structure, extra, pulls, gram, other, own, steps)


@reordering_kernel
def _conjugate_gradients(
    indptr: np.ndarray,
    indices: np.ndarray,
    extra: np.ndarray,
    pulls: np.ndarray,
    gram: np.ndarray,
    other: np.ndarray,
    own: np.ndarray,
    steps: int,
) -> None:
    """For each row, on (G + Σ_i extra_i y_i y_iᵀ) x = Σ_i pull_i y_i."""
    product = np.empty(len(gram), np.float32)
    for row, x in enumerate(own):
        entries = slice(indptr[row], indptr[row + 1])
        _multiply(gram, other, indices[entries], extra[entries], x, product)
        residual = -product
        for item, pull in zip(indices[entries], pulls[entries]):  # noqa: B905
            _add(residual, pull, other[item])
        direction = residual.copy()
        square = _dot(residual, residual)
        for _ in range(steps):
            if square < 1e-12:
                break
            _multiply(gram, other, indices[entries], extra[entries], direction, product)
            length = square / _dot(direction, product)
            _add(x, length, direction)
            _add(residual, -length, product)
            before = square
            square = _dot(residual, residual)
            for column in range(len(gram)):
                direction[column] = residual[column] + square / before * direction[column]


@reordering_kernel
def _multiply(
    gram: np.ndarray,
    other: np.ndarray,
    items: np.ndarray,
    extra: np.ndarray,
    x: np.ndarray,
    product: np.ndarray,
) -> None:
    for column in range(len(gram)):
        product[column] = _dot(gram[column], x)
    for entry, item in enumerate(items):
        _add(product, extra[entry] * _dot(other[item], x), other[item])


@reordering_kernel
def _dot(x: np.ndarray, y: np.ndarray) -> np.float32:
    total = np.float32(0)
    for column in range(len(x)):
        total += x[column] * y[column]
    return total


@reordering_kernel
def _add(x: np.ndarray, factor: np.float32, y: np.ndarray) -> None:
    for column in range(len(x)):
        x[column] += factor * y[column]
