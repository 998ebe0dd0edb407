"""A generator of trees that show over-squashing, after Alon and Yahav 2021.

Each leaf has a key and a value. The root has a key, and its class is the value of the leaf with
that key. Edges point towards the root, so all key-value pairs must pass through one vector.
"""

from pathlib import Path

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt
from scipy import sparse

from ...graph.build import build_graph
from ...graph.record import Graph
from ...settings.strict import Strict


class Settings(Strict):
    trees: PositiveInt = Field(default=10_000, description="The number of trees.")
    levels: int = Field(default=3, ge=1, le=9, description="A tree has 2^levels leaves.")
    stem: NonNegativeInt = Field(default=0, description="Extra hops between the tree and its root.")
    seed: NonNegativeInt = Field(default=0, description="The generator's random seed.")


def read(settings: Settings, files: list[Path]) -> Graph:
    random = np.random.default_rng(settings.seed)
    n_leaves = 2**settings.levels
    stem = settings.stem
    size = stem + 2 * n_leaves - 1
    trees = np.arange(settings.trees)
    children = np.arange(1, size)
    parents = np.where(children <= stem, children - 1, stem + (children - stem - 1) // 2)
    keys, values = random.permuted(np.tile(np.arange(n_leaves), (2, len(trees), 1)), axis=2)
    queries = random.integers(n_leaves, size=len(trees))

    roots = trees * size
    leaf_nodes = (roots[:, None] + np.arange(size - n_leaves, size)).ravel()
    rows = np.r_[leaf_nodes, leaf_nodes, roots]
    columns = np.r_[keys.ravel(), n_leaves + values.ravel(), 2 * n_leaves + keys[trees, queries]]
    labels = np.full(size * len(trees), -1)
    features = sparse.csr_array((np.ones(len(rows)), (rows, columns)), (len(labels), 3 * n_leaves))
    labels[roots] = values[trees, queries]
    sources, targets = ((roots[:, None] + end).ravel() for end in (children, parents))
    return build_graph(sources, targets, features, labels, range(n_leaves), directed=True)
