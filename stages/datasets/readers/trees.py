"""A generator of trees that show over-squashing, after Alon and Yahav 2021.

Each leaf has a key and a value, and the root a key. The root's class is the value of the leaf with
its key. Edges lead towards the root, so all leaves' pairs must pass through one vector.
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
    stem: NonNegativeInt = Field(
        default=0, description="Further edges before the root, which add distance but no leaves."
    )
    seed: NonNegativeInt = Field(default=0, description="Seeds the whole forest.")


def read(settings: Settings, files: list[Path]) -> Graph:
    random = np.random.default_rng(settings.seed)
    leaves = 2**settings.levels
    stem = settings.stem
    size = stem + 2 * leaves - 1
    trees = np.arange(settings.trees)
    children = np.arange(1, size)
    parents = np.where(children <= stem, children - 1, stem + (children - stem - 1) // 2)
    keys, values = random.permuted(np.tile(np.arange(leaves), (2, len(trees), 1)), axis=2)
    asked = random.integers(leaves, size=len(trees))

    roots = trees * size
    tips = (roots[:, None] + np.arange(size - leaves, size)).ravel()
    rows = np.r_[tips, tips, roots]
    columns = np.r_[keys.ravel(), leaves + values.ravel(), 2 * leaves + keys[trees, asked]]
    features = sparse.csr_array(
        (np.ones(len(rows)), (rows, columns)), (size * len(trees), 3 * leaves)
    )
    labels = np.full(size * len(trees), -1)
    labels[roots] = values[trees, asked]
    sources, destinations = ((roots[:, None] + end).ravel() for end in (children, parents))
    return build_graph(sources, destinations, features, labels, range(leaves), directed=True)
