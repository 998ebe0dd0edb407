"""A generator of star graphs, one for each multiset of leaf colours."""

from itertools import combinations_with_replacement
from pathlib import Path

import numpy as np
from pydantic import Field

from ...graph.build import disjoint_union
from ...graph.record import Graph
from ...settings.strict import Strict


class Settings(Strict):
    colours: int = Field(default=3, ge=2, le=8, description="The number of leaf colours.")
    leaves: int = Field(default=4, ge=1, le=12, description="The maximum number of leaves.")


def read(settings: Settings, files: list[Path]) -> Graph:
    multisets = [
        multiset
        for size in range(1, settings.leaves + 1)
        for multiset in combinations_with_replacement(range(1, settings.colours + 1), size)
    ]
    pairs = [np.array([(0, leaf + 1) for leaf in range(len(multiset))]) for multiset in multisets]
    one_hot = np.eye(1 + settings.colours)  # The centre has the colour 0.
    return disjoint_union(pairs, [one_hot[[0, *multiset]] for multiset in multisets])
