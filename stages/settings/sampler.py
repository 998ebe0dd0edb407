"""The settings that samplers share."""

from typing import ClassVar, Literal

from pydantic import Field, PositiveInt

from graphmill.settings.model import ModelSettings
from graphmill.settings.strict import Strict
from graphmill.settings.transform import Transform


class SamplerSettings(Strict):
    takes_weights: ClassVar[bool] = True
    keeps_graphs_whole: ClassVar[bool] = True
    divisible: ClassVar[bool] = True  # among workers

    def transforms(self, model: ModelSettings) -> dict[str, Transform]:
        """Preprocessing by name, which the sampler finds in `SamplerInput.transformed`."""
        return {}

    def incompatibility(self, model: ModelSettings) -> str | None:
        """Why this sampler cannot train that model, if it cannot."""
        return None


class BatchedSettings(SamplerSettings):
    batch_size: PositiveInt = Field(
        default=1024, description="Targets per step, at most. In a collection they are graphs."
    )


class AggregatingSettings(BatchedSettings):
    """Of a sampler that has nothing to offer a model that reads no blocks."""

    def incompatibility(self, model: ModelSettings) -> str | None:
        return None if model.hops() else "the model aggregates nothing while it trains"


class RewiringSettings(AggregatingSettings):
    """Of a sampler that gives each node other neighbours than the graph does."""

    def incompatibility(self, model: ModelSettings) -> str | None:
        if model.aggregation() in ("edgewise", "subgraph"):
            return "it replaces the graph's edges, and the model reads those themselves"
        return super().incompatibility(model)


class LearnedSettings(AggregatingSettings):
    divisible = False

    def incompatibility(self, model: ModelSettings) -> str | None:
        if model.aggregation() == "ordered":
            return "it learns from each neighbour's own message, and an LSTM has none"
        if model.aggregation() == "typed":
            return "it learns from one kind of message, and the model has one for each type"
        if model.aggregation() in ("edgewise", "subgraph"):
            return "it learns from one message per node, and the model's differ by the receiver"
        return super().incompatibility(model)


class FanoutSettings(BatchedSettings):
    fanout: list[PositiveInt | Literal["all"]] = Field(
        default=[15, 10],
        min_length=1,
        description="Neighbours per node at each hop, starting from the targets. The last entry "
        "serves all further hops, and `all` keeps every neighbour.",
    )

    def fanout_at(self, distance: int) -> int:
        fanout = self.fanout[min(distance, len(self.fanout) - 1)]
        return 2**31 if fanout == "all" else min(fanout, 2**31)
