"""DeepWalk: word2vec on random walks. It reads no features (Perozzi et al. 2014)."""

import numpy as np
from pydantic import Field, PositiveInt

from graphmill.estimators.baselines.given import Given, Solution
from graphmill.settings.model import MethodSettings
from graphmill.transforms.skipgram import walk_vectors


class Settings(MethodSettings):
    embedding: PositiveInt = Field(default=128, description="The outputs per node.")
    walks: PositiveInt = Field(default=20, description="Walks from each node.")
    length: int = Field(default=40, ge=2, description="Nodes in a walk.")
    window: PositiveInt = Field(default=10, description="How far apart related nodes may be.")

    tasks = ("embed", "link", "recommend")


def solve(settings: Settings, given: Given) -> Solution:
    walking = (settings.walks, settings.length, settings.window)
    vectors = walk_vectors(given.view.edges, settings.embedding, *walking, given.seed)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
