"""HetGNN's neighbourhoods: the most visited nodes of each type, by walks with restart.

They replace a node's neighbours in training and in evaluation (Zhang et al. 2019).
"""

from pydantic import Field, PositiveInt

from ..graph.record import Adjacency
from ..settings.model import ModelSettings, Rate
from ..settings.sampler import RewiringSettings
from ..settings.transform import Transform
from .base import BaseSampler, SamplerInput
from .expansion import BlockBuilder


class Settings(RewiringSettings):
    neighbours: list[PositiveInt] = Field(
        default=[5],
        min_length=1,
        description="Number of neighbours of each node type, in the graph's order of types. The "
        "last value applies to all further types.",
    )
    visits: PositiveInt = Field(
        default=100, description="Visits to count per node, divided among types as `neighbours` is."
    )
    restart: Rate = Field(default=0.5, description="Restart probability after each step.")

    def transforms(self, model: ModelSettings) -> dict[str, Transform]:
        options = self.model_dump(exclude={"batch_size"})
        return {"restart": Transform("precompute", "restart", options, per_view=True)}


class Sampler(BaseSampler):
    @staticmethod
    def make_expander(settings: Settings, sampler_input: SamplerInput) -> BlockBuilder:
        arrays = sampler_input.transformed["restart"]
        return BlockBuilder(Adjacency(arrays["indptr"], arrays["indices"], directed=True))
