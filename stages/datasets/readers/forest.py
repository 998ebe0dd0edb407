"""A generator of small trees with coloured nodes, labelled homophilous or heterophilous."""

from pathlib import Path

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat

from ...graph.build import disjoint_union
from ...graph.record import Graph
from ...settings.strict import Strict

N_COLOURS = 3


class Settings(Strict):
    graphs: int = Field(default=300, ge=2, description="The number of trees.")
    nodes: int = Field(default=20, ge=4, description="A tree's maximum size, twice its minimum.")
    preference: PositiveFloat = Field(
        default=3.0,
        description="The relative weight of a parent of the same colour in the class `alike`, "
        "and of another colour in the class `unlike`.",
    )
    seed: NonNegativeInt = Field(default=0, description="The generator's random seed.")


def read(settings: Settings, files: list[Path]) -> Graph:
    random = np.random.default_rng(settings.seed)
    is_alike = np.arange(settings.graphs) % 2 == 0
    pairs = []
    features = []
    for is_homophilous in is_alike:
        size = random.integers(settings.nodes // 2, settings.nodes + 1)
        colours = random.integers(N_COLOURS, size=size)
        is_preferred = (colours[:, None] == colours) == is_homophilous
        # An exponential race samples each parent among the earlier nodes, in proportion to `rates`.
        rates = np.tril(np.where(is_preferred, settings.preference, 1), -1)
        parents = (rates / random.standard_exponential(rates.shape)).argmax(1)
        pairs.append(np.column_stack([np.arange(size), parents])[1:])
        features.append(np.eye(N_COLOURS)[colours])
    return disjoint_union(pairs, features, np.where(is_alike, "alike", "unlike"))
