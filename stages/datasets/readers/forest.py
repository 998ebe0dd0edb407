"""A generator of small trees with coloured nodes, whose class shows only in their edges."""

from pathlib import Path

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat

from ...graph.collection import side_by_side
from ...graph.record import Graph
from ...settings.strict import Strict

COLOURS = 3


class Settings(Strict):
    graphs: int = Field(default=300, ge=2, description="The number of trees.")
    nodes: int = Field(default=20, ge=4, description="The most nodes. The fewest are half of that.")
    preference: PositiveFloat = Field(
        default=3.0,
        description="How much likelier a node joins one of its own colour in the class `alike`, "
        "and one of another colour in the class `unlike`.",
    )
    seed: NonNegativeInt = Field(default=0, description="Seeds the whole collection.")


def read(settings: Settings, files: list[Path]) -> Graph:
    random = np.random.default_rng(settings.seed)
    alike = np.arange(settings.graphs) % 2 == 0
    pairs = []
    features = []
    for likes_its_own in alike:
        colours = random.integers(
            COLOURS, size=random.integers(settings.nodes // 2, settings.nodes + 1)
        )
        liked = (colours[:, None] == colours) == likes_its_own
        # Each node joins the earlier one whose exponential clock rings first.
        rates = np.tril(np.where(liked, settings.preference, 1), -1)
        parents = (rates / random.standard_exponential(rates.shape)).argmax(1)
        pairs.append(np.column_stack([np.arange(len(colours)), parents])[1:])
        features.append(np.eye(COLOURS)[colours])
    return side_by_side(pairs, features, np.where(alike, "alike", "unlike"))
