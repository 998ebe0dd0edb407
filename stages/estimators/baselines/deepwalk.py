"""DeepWalk: word2vec on random walks. It reads no features (Perozzi et al. 2014)."""

from copy import copy
from typing import Self

import numpy as np
import torch
from pydantic import Field, PositiveInt

from ...graph.view import View
from ...settings.model import EstimatorSettings
from ...tasks.base import BaseTask, Outputs
from ...transforms.skipgram import deepwalk_embeddings
from ..base import BaseEstimator, State


class Settings(EstimatorSettings):
    embedding: PositiveInt = Field(default=128, description="The dimension of the embeddings.")
    walks: PositiveInt = Field(default=20, description="The number of walks from each node.")
    length: int = Field(default=40, ge=2, description="The number of nodes in a walk.")
    window: PositiveInt = Field(default=10, description="The size of the context window.")

    tasks = ("embed", "link", "recommend")


class Estimator(BaseEstimator):
    """The state is an embedding table. A held-out node gets the mean of its neighbours' rows."""

    is_transductive = True
    is_local = True

    def fit(self, task: BaseTask, evaluation: View) -> None:
        view = task.input.view
        vectors = view.impute_held_out(self._vectors(view), evaluation)
        self.state = State({"vectors": vectors})

    def predict(self, view: View, nodes: np.ndarray) -> Outputs:
        vectors = view.impute(self.state.arrays["vectors"])[nodes]
        norms = np.linalg.norm(vectors, axis=1, keepdims=True)
        return Outputs(torch.from_numpy(vectors / np.maximum(norms, 1e-12)))

    def for_serving(self, task: BaseTask, view: View) -> Self:
        estimator = copy(self)
        estimator.state = State({"vectors": self._vectors(view)})
        return estimator

    def _vectors(self, view: View) -> np.ndarray:
        settings = self.settings
        walk_options = (settings.walks, settings.length, settings.window)
        return deepwalk_embeddings(view.edges, settings.embedding, *walk_options, self.context.seed)
