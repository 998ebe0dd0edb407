"""The base of the recommendation tasks, whose examples are users' interactions with items."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import normalize

from ..ranking.queries import binary_matrix, preferences
from .base import BaseTask, TaskInput


class HistoryTask(BaseTask):
    """A task on (user, item) `pairs`, sorted by user, role and time. A pair may repeat."""

    def __init__(self, task_input: TaskInput) -> None:
        super().__init__(task_input)
        self.items = range(*self.metadata.ends[1])
        self.seed_nodes = np.array(self.items, np.int32)

    def preferences(self, mask: np.ndarray) -> sparse.csr_array:
        """Return the (n, n) user–item preferences, from the pairs that the mask selects."""
        weights = None if self.split.weights is None else self.split.weights[mask]
        shape = self.n_nodes, self.n_nodes
        return preferences(self.pairs[mask], weights, self.input.settings.liked, shape)

    def history(self) -> np.ndarray:
        return self.pairs if self.split.history is None else self.split.history

    def serving_vectors(self, vectors: Tensor) -> Tensor:
        """Embed each user as the normalised mean of their items (Ying et al. 2018)."""
        users = np.unique(self.pairs[:, 0])
        interactions = binary_matrix(self.pairs, (len(vectors), len(vectors)))[users]
        vectors = vectors.clone()
        vectors[users] = normalize(torch.from_numpy(interactions @ vectors.numpy()))
        return vectors
