"""What the two ways to recommend share."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import normalize

from ..ranking.preferences import preferences
from ..ranking.queries import marked
from .base import BaseTask, TaskInput
from .targets.vectors import Vectors


class HistoryTask(BaseTask):
    """`pairs` are (user, item), by user, by role and then by time. An item may come again."""

    makes_lists = True

    def __init__(self, task_input: TaskInput) -> None:
        super().__init__(task_input)
        self.target = Vectors()
        self.pairs = self.split.pairs
        self.roles = self.split.roles
        self.items = range(*self.metadata.ends[1])
        self.seed_nodes = np.array(self.items, np.int32)

    def preferences(self, rows: np.ndarray) -> sparse.csr_array:
        """(n, n) by user and item, from the rows of a mask."""
        weights = None if self.split.weights is None else self.split.weights[rows]
        count = len(self.input.view.visible)
        return preferences(self.pairs[rows], weights, self.input.settings.liked, count)

    def history(self) -> np.ndarray:
        return self.pairs if self.split.history is None else self.split.history

    def served(self, vectors: Tensor) -> Tensor:
        """Each user gets the direction of the mean of their items (Ying et al. 2018)."""
        users = np.unique(self.pairs[:, 0])
        holds = marked(self.pairs, (len(vectors), len(vectors)))[users]
        vectors = vectors.clone()
        vectors[users] = normalize(torch.from_numpy(holds @ vectors.numpy()))
        return vectors
