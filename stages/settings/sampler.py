"""The settings that samplers share.

A sampler's base class and class variables say what kind it is. `graphmill.study.compatibility`
decides from them which models and tasks it suits.
"""

from typing import ClassVar, Literal

from pydantic import Field, PositiveInt

from .model import ModelSettings
from .strict import Strict
from .transform import Transform

ALL_NEIGHBOURS = 2**31  # a fan-out that no degree reaches


class SamplerSettings(Strict):
    """The base of every sampler's settings."""

    # Whether it can sample a graph whose edges have weights.
    takes_weights: ClassVar[bool] = True
    # Whether a batch holds each graph of a collection whole.
    keeps_graphs_whole: ClassVar[bool] = True
    # Whether its batches can be divided among several workers.
    divisible: ClassVar[bool] = True
    # Whether it draws from a database, in which each example sees only what came before it.
    follows_time: ClassVar[bool] = False
    # Whether it chooses the links that a step learns from, and hides them from the network.
    hides_links: ClassVar[bool] = False

    def transforms(self, model: ModelSettings) -> dict[str, Transform]:
        """The transforms it needs, by name. Their outputs are in `SamplerInput.transformed`."""
        return {}

    def needs_self_loops(self) -> bool:
        """Whether it suits only models that count a node among its neighbours."""
        return False


class BatchedSettings(SamplerSettings):
    """The settings of a sampler that divides the seed nodes into batches of a given size."""

    batch_size: PositiveInt = Field(
        default=1024, description="Seed nodes per step, at most. In a collection they are graphs."
    )


class AggregatingSettings(BatchedSettings):
    """The settings of a sampler that is of use only to a model that aggregates neighbours."""


class RewiringSettings(AggregatingSettings):
    """The settings of a sampler that gives each node other neighbours than the graph does."""


class LearnedSettings(AggregatingSettings):
    """The settings of a sampler that learns from the messages of each step."""

    divisible = False


class SharingSettings(SamplerSettings):
    """The settings of a full-batch sampler whose nodes share partial sums."""

    takes_weights = False
    divisible = False


class FanoutSettings(BatchedSettings):
    """The settings of a sampler that keeps a number of neighbours for each node."""

    fanout: list[PositiveInt | Literal["all"]] = Field(
        default=[15, 10],
        min_length=1,
        description="Neighbours per node at each hop, starting from the seed nodes. The last entry "
        "serves all further hops, and `all` keeps every neighbour.",
    )

    def fanout_at(self, distance: int) -> int:
        """The fan-out of the nodes that are `distance` hops from the seed nodes."""
        fanout = self.fanout[min(distance, len(self.fanout) - 1)]
        return ALL_NEIGHBOURS if fanout == "all" else min(fanout, ALL_NEIGHBOURS)
