"""Matrix factorisation of implicit feedback, by alternating least squares (Hu et al. 2008).

With p a preference, the vectors of users u and items i minimise

    Σ_ui (1 + α |p_ui|) ([p_ui > 0] − x_u · y_i)² + λ (Σ_u |x_u|² + Σ_i |y_i|²)

over all pairs. A query's vector is solved from its history in the same way, without training.
"""

from collections.abc import Iterator

import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt
from scipy import sparse

from ...graph.view import View
from ...ops.cpu.jit import reordering_kernel
from ...ranking.products import EmbeddingScorer
from ...ranking.queries import Queries
from ...settings.method import Method
from ...settings.model import EstimatorSettings
from ...storage.artifact import Arrays
from ...tasks.base import Outputs
from ..cost import Allotment, Profile
from .collaborative import Collaborative

# Conjugate gradient steps. Training starts from the previous solution, and a query from zeros.
TRAINING_STEPS = 3
QUERY_STEPS = 20


class Settings(EstimatorSettings):
    embedding: PositiveInt = Field(default=64, description="The number of latent factors.")
    confidence: PositiveFloat = Field(default=4.0, description="α, the weight of interactions.")
    penalties: list[PositiveFloat] = Field(
        default=[30, 10, 100], min_length=1, description="The values of λ to choose from."
    )
    rounds: PositiveInt = Field(default=10, description="The number of alternating iterations.")

    tasks = ("recommend",)


class Estimator(Collaborative):
    """The state has the factor matrices `users` and `items`."""

    @classmethod
    def allot(cls, method: Method, profile: Profile, seconds: float) -> Allotment:
        model = Settings(**method.model.settings)
        work = model.embedding * (model.embedding * profile.n_nodes + 2 * profile.n_edges)
        return cls.allot_solves(method, profile, seconds, 7e-10 * model.rounds * work)

    def solve(self, preferences: sparse.csr_array, penalties: list[float]) -> Iterator[Arrays]:
        settings = self.settings
        by_item = preferences.T.tocsr()
        shapes = [(n_rows, settings.embedding) for n_rows in preferences.shape]
        for penalty in penalties:
            users = np.zeros(shapes[0], np.float32)
            rng = np.random.default_rng(self.context.seed)
            items = 0.1 * rng.standard_normal(shapes[1], np.float32)
            for _ in range(settings.rounds):
                for rows, free, fixed in ((preferences, users, items), (by_item, items, users)):
                    gram = _gram(fixed, penalty)
                    _solve(rows, free, fixed, gram, settings.confidence, TRAINING_STEPS)
            yield {"users": users, "items": items}

    def predict(self, view: View, nodes: np.ndarray) -> Outputs:
        arrays, settings = self.state.arrays, self.settings
        shape = view.edges.n_nodes, settings.embedding
        item_vectors, vectors = np.zeros(shape, np.float32), np.zeros(shape, np.float32)
        users, items = (slice(end.start, end.stop) for end in self.ends)
        item_vectors[items] = vectors[items] = arrays["items"]
        vectors[users] = arrays["users"]
        gram = _gram(arrays["items"], self.state.metadata["penalty"])
        scorer = FoldingIn(item_vectors, gram, settings.confidence)
        return Outputs(torch.from_numpy(vectors[nodes]), scorer=scorer)


class FoldingIn(EmbeddingScorer):
    """Solves for a query's vector from its history. `vectors` are zero except for the items."""

    floor = 0.0

    def __init__(self, vectors: np.ndarray, gram: np.ndarray, confidence: float) -> None:
        super().__init__(vectors)
        self._loss = gram, confidence

    def embed_queries(self, queries: Queries) -> np.ndarray:
        factors = np.zeros((queries.size, self.vectors.shape[1]), np.float32)
        _solve(queries.weights, factors, self.vectors, *self._loss, QUERY_STEPS)
        return factors


def _gram(vectors: np.ndarray, penalty: float) -> np.ndarray:
    return vectors.T @ vectors + np.float32(penalty) * np.eye(vectors.shape[1], dtype=np.float32)


def _solve(
    rows: sparse.csr_array,
    free: np.ndarray,
    fixed: np.ndarray,
    gram: np.ndarray,
    confidence: float,
    n_steps: int,
) -> None:
    """Improve the rows' factors `free` in place, given the columns' factors `fixed`."""
    confidences = (confidence * np.abs(rows.data)).astype(np.float32)
    right_side = (1 + confidences) * (rows.data > 0)
    structure = rows.indptr.astype(np.int64), rows.indices.astype(np.int32)
    _conjugate_gradients(*structure, confidences, right_side, gram, fixed, free, n_steps)


@reordering_kernel
def _conjugate_gradients(
    indptr: np.ndarray,
    indices: np.ndarray,
    confidences: np.ndarray,
    right_side: np.ndarray,
    gram: np.ndarray,
    fixed: np.ndarray,
    free: np.ndarray,
    n_steps: int,
) -> None:
    """Solve (G + Σ_i c_i y_i y_iᵀ) x = Σ_i b_i y_i for each row x of `free`.

    G is `gram`, y is `fixed`, c is `confidences` and b is `right_side`.
    """
    product = np.empty(len(gram), np.float32)
    for row, x in enumerate(free):
        span = slice(indptr[row], indptr[row + 1])
        _multiply(gram, fixed, indices[span], confidences[span], x, product)
        residual = -product
        for item, coefficient in zip(indices[span], right_side[span]):  # noqa: B905
            _add(residual, coefficient, fixed[item])
        direction = residual.copy()
        squared_norm = _dot(residual, residual)
        for _ in range(n_steps):
            if squared_norm < 1e-12:
                break
            _multiply(gram, fixed, indices[span], confidences[span], direction, product)
            step_size = squared_norm / _dot(direction, product)
            _add(x, step_size, direction)
            _add(residual, -step_size, product)
            previous = squared_norm
            squared_norm = _dot(residual, residual)
            for column in range(len(gram)):
                direction[column] = residual[column] + squared_norm / previous * direction[column]


@reordering_kernel
def _multiply(
    gram: np.ndarray,
    fixed: np.ndarray,
    items: np.ndarray,
    confidences: np.ndarray,
    x: np.ndarray,
    product: np.ndarray,
) -> None:
    for column in range(len(gram)):
        product[column] = _dot(gram[column], x)
    for index, item in enumerate(items):
        _add(product, confidences[index] * _dot(fixed[item], x), fixed[item])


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
