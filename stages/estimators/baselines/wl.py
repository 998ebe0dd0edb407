"""The 1-WL test, which bounds what message passing can tell apart (Xu et al. 2019)."""

import numpy as np

from graphmill.estimators.baselines.given import Given, Solution
from graphmill.ops.cpu.refinement import node_colours
from graphmill.settings.model import MethodSettings

WIDTH = 16


class Settings(MethodSettings):
    tasks = ("separate",)


def solve(settings: Settings, given: Given) -> Solution:
    """A random vector for each colour, so that a sum over nodes identifies their multiset."""
    colours = node_colours(given.view.edges, given.view.features)
    random = np.random.default_rng(given.seed)
    # Whole numbers, whose sums are exact in any order.
    return random.integers(-100, 101, (colours.max() + 1, WIDTH)).astype(np.float32)[colours]
