"""PinSage's neighbourhoods: the nodes that random walks visit most (Ying et al. 2018).

They replace a node's neighbours in training and in evaluation, weighted by their visit counts.
In a heterogeneous graph they are of the node's own type.
"""

from typing import Literal

import numpy as np
from pydantic import Field, PositiveInt

from ..graph.record import Adjacency
from ..settings.model import ModelSettings
from ..settings.sampler import RewiringSettings
from ..settings.transform import Transform
from .base import BaseSampler, SamplerInput
from .expansion import Expander


class Settings(RewiringSettings):
    neighbours: PositiveInt = Field(default=20, description="T, the most visited nodes to keep.")
    walks: PositiveInt = Field(default=200, description="Walks from each node.")
    length: PositiveInt = Field(default=2, description="Steps in a walk.")
    pooling: Literal["importance", "mean"] = Field(
        default="importance", description="Weight the neighbours by their visits, or all alike."
    )

    def transforms(self, model: ModelSettings) -> dict[str, Transform]:
        options = self.model_dump(exclude={"batch_size", "pooling"})
        return {"walks": Transform("precompute", "walks", options, per_view=True)}


class Sampler(BaseSampler):
    @staticmethod
    def neighbourhoods(settings: Settings, sampler_input: SamplerInput) -> Expander:
        # A mean over these weights is importance pooling at any scale. At this one they average 1,
        # like ordinary edges, so a self loop does not outweigh the whole neighbourhood.
        walks = sampler_input.transformed["walks"]
        sizes = np.diff(walks["indptr"])
        weights = walks["weights"] * np.repeat(sizes, sizes).astype(np.float32)
        kept = weights if settings.pooling == "importance" else None
        return Expander(Adjacency(walks["indptr"], walks["indices"], kept, directed=True))
