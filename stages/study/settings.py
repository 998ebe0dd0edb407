"""The settings that all models, all samplers and the training loop share."""

from typing import Annotated, Any, ClassVar, Literal, NamedTuple

from pydantic import (
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
)

from graphmill.study.strict import Strict

Rate = Annotated[float, Field(ge=0, lt=1)]
Aggregation = Literal["none", "linear", "max", "attention", "ordered"]
Metric = Literal["accuracy", "micro_f1", "macro_f1", "roc_auc", "r2"]
Device = Literal["auto", "cpu", "cuda"]


class Need(NamedTuple):
    """Preprocessing that a method wants: `stage` calls `graphmill.preprocess.<method>`."""

    stage: Literal["cluster", "hag", "precompute"]
    method: str
    options: dict[str, Any]
    evaluation: bool = False

    def views(self, training: str, evaluation: str) -> list[str]:
        """Which of a split's two views it is made for."""
        return [training, evaluation] if self.evaluation else [training]


class ModelSettings(Strict):
    depth: PositiveInt = Field(default=2, description="Layers, each of which reads one hop.")
    width: PositiveInt = Field(default=64, description="Units in a hidden layer.")
    dropout: Rate = Field(default=0.5, description="Dropout rate after each hidden layer.")
    input_dropout: Rate = Field(default=0.0, description="Dropout rate on the features.")
    residual: bool = Field(
        default=False,
        description="Add each hidden layer's input to its output, projected in the first layer.",
    )
    normalisation: Literal["none", "batch", "layer"] = Field(
        default="none", description="Normalisation before each activation."
    )
    activation: Literal["relu", "elu"] = Field(default="relu", description="The non-linearity.")
    classifier: bool = Field(
        default=False,
        description="Make all `depth` layers hidden ones, and end with a linear layer.",
    )
    unit_features: bool = Field(
        default=False, description="Divide each node's features by their L1 norm."
    )

    def aggregation(self) -> Aggregation:
        """How the layers combine neighbours. `linear` is any sum with fixed coefficients."""
        return "linear"

    def operator(self) -> tuple[str, bool] | None:
        """The `Operator`, if a layer sees its input only through that one matrix."""
        return None

    def hops(self) -> int:
        """The blocks that the network reads."""
        return 0 if self.aggregation() == "none" else self.depth

    def needs(self) -> dict[str, Need]:
        """Preprocessing by name. One called `features` replaces the nodes' features."""
        return {}


class SamplerSettings(Strict):
    takes_weights: ClassVar[bool] = True

    def needs(self, model: ModelSettings) -> dict[str, Need]:
        """Preprocessing by name, which the sampler finds in `Scene.prepared`."""
        return {}

    def objection(self, model: ModelSettings) -> str | None:
        """Why this sampler cannot train that model, if it cannot."""
        return None


class BatchedSettings(SamplerSettings):
    batch_size: PositiveInt = Field(default=1024, description="Targets per step, at most.")


class AggregatingSettings(BatchedSettings):
    """Of a sampler that has nothing to offer a model that reads no blocks."""

    def objection(self, model: ModelSettings) -> str | None:
        return None if model.hops() else "the model aggregates nothing while it trains"


class LearnedSettings(AggregatingSettings):
    def objection(self, model: ModelSettings) -> str | None:
        if model.aggregation() == "ordered":
            return "it learns from each neighbour's own message, and an LSTM has none"
        return super().objection(model)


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


class Training(Strict):
    epochs: PositiveInt = Field(default=500, description="The most passes over the training nodes.")
    patience: PositiveInt | None = Field(
        default=50,
        description="Stop when neither the validation score nor the validation loss has improved "
        "for this many epochs. `null` never stops early.",
    )
    keep: Literal["score", "loss", "last"] = Field(
        default="score",
        description="The epoch whose weights are kept: best validation score (the loss breaks "
        "ties), best validation loss, or the last.",
    )
    learning_rate: PositiveFloat = Field(default=0.01, description="Adam's step size.")
    weight_decay: NonNegativeFloat = Field(default=5e-4, description="The L2 penalty.")
    decayed: Literal["all", "first"] = Field(
        default="all", description="The layers that the L2 penalty applies to."
    )
    class_weights: Literal["none", "balanced"] = Field(
        default="none",
        description="`balanced` weights the loss so that a rare class counts as much as a common "
        "one. A numeric target ignores it.",
    )
