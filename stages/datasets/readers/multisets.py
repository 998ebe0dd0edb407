"""A generator of stars, one for each multiset of colours that their leaves can have."""

from itertools import combinations_with_replacement
from pathlib import Path

import numpy as np
from pydantic import Field

from ...graph.collection import side_by_side
from ...graph.record import Graph
from ...settings.strict import Strict


class Settings(Strict):
    colours: int = Field(default=3, ge=2, le=8, description="The colours that a leaf can have.")
    leaves: int = Field(default=4, ge=1, le=12, description="The most leaves.")


def read(settings: Settings, files: list[Path]) -> Graph:
    multisets = [
        multiset
        for size in range(1, settings.leaves + 1)
        for multiset in combinations_with_replacement(range(1, settings.colours + 1), size)
    ]
    pairs = [np.array([(0, leaf + 1) for leaf in range(len(multiset))]) for multiset in multisets]
    return side_by_side(
        pairs, [np.eye(1 + settings.colours)[[0, *multiset]] for multiset in multisets]
    )
