"""PinSage's importance-based neighbourhoods: the nodes random walks visit most (Ying et al. 2018).

They replace a node's neighbours in training and in evaluation, weighted by their visit counts.
In a heterogeneous graph, only nodes of the start node's type are counted.
"""

from typing import Literal

import numpy as np
from pydantic import Field, PositiveInt

from ..graph.record import Adjacency
from ..settings.model import ModelSettings
from ..settings.sampler import RewiringSettings
from ..settings.transform import Transform
from .base import BaseSampler, SamplerInput
from .expansion import BlockBuilder


class Settings(RewiringSettings):
    neighbours: PositiveInt = Field(default=20, description="T, the number of neighbours to keep.")
    walks: PositiveInt = Field(default=200, description="Number of walks from each node.")
    length: PositiveInt = Field(default=2, description="Number of steps in a walk.")
    pooling: Literal["importance", "mean"] = Field(
        default="importance", description="Weight the neighbours by visit count, or equally."
    )

    def transforms(self, model: ModelSettings) -> dict[str, Transform]:
        options = self.model_dump(exclude={"batch_size", "pooling"})
        return {"walks": Transform("precompute", "walks", options, per_view=True)}


class Sampler(BaseSampler):
    @staticmethod
    def make_expander(settings: Settings, sampler_input: SamplerInput) -> BlockBuilder:
        # A weighted mean is importance pooling at any scale of the weights. They are scaled to
        # average 1, like ordinary edges, so that a self loop does not outweigh the neighbourhood.
        walks = sampler_input.transformed["walks"]
        sizes = np.diff(walks["indptr"])
        weights = walks["weights"] * np.repeat(sizes, sizes).astype(np.float32)
        edge_weights = weights if settings.pooling == "importance" else None
        return BlockBuilder(
            Adjacency(walks["indptr"], walks["indices"], edge_weights, directed=True)
        )
